package main

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
)

func init() { topics["s3-repeat"] = benchS3Repeat }

// benchS3Repeat counts the bodies that the edit loop moves to and from a real MinIO, which takes whole objects.
func benchS3Repeat(b *bench) error {
	if _, err := exec.LookPath("minio"); err != nil {
		b.row("not measured: %v", err)
		return nil
	}
	server, err := miniotest.New(filepath.Join(b.work, "minio"))
	if err != nil {
		return err
	}
	defer server.Close()
	target, err := url.Parse(server.URL)
	if err != nil {
		return err
	}
	var up, down atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(resp *http.Response) error {
		up.Add(resp.Request.ContentLength)
		resp.Body = struct {
			io.Reader
			io.Closer
		}{meter.Reader(resp.Body, func(n int64) { down.Add(n) }), resp.Body}
		return nil
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	env := []string{"HFPIPE_STORE=s3://" + server.BucketName(), "HOME=" + b.work}
	for name, value := range miniotest.Env(front.URL) {
		env = append(env, name+"="+value)
	}
	return b.countTraffic(env, []trafficStep{firstUpload, nothingChanged, oneTaskOut}, func() (int64, int64) { return up.Swap(0), down.Swap(0) })
}
