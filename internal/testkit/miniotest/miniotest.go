// Package miniotest runs a real MinIO server on loopback for a test.
package miniotest

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// The server's root credentials.
const (
	AccessKey = "testkey"
	SecretKey = "testsecret123"
)

const startTimeout = 2 * time.Minute

// Server is a running MinIO.
type Server struct {
	URL     string
	Client  *minio.Core // signed as root
	buckets atomic.Int32
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	program := clitest.Need(t, "minio")
	var output bytes.Buffer
	for range 3 { // another process may take the port first
		address := freeAddress(t)
		if !serve(t, program, address, &output) {
			continue
		}
		client, err := minio.NewCore(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1"})
		if err != nil {
			t.Fatal(err)
		}
		return &Server{URL: "http://" + address, Client: client}
	}
	t.Fatalf("minio did not start:\n%s", &output)
	return nil
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// serve reports whether the server became ready.
func serve(t testing.TB, program, address string, output *bytes.Buffer) bool {
	cmd := exec.Command(program, "server", "--quiet", "--address", address, t.TempDir())
	cmd.Env = []string{
		"HOME=" + t.TempDir(), "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_DRIVE_SYNC=off",
	}
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})
	client := http.Client{Timeout: startTimeout}
	for deadline := time.After(startTimeout); ; {
		select {
		case <-exited:
			return false
		case <-deadline:
			t.Fatal("minio did not become ready")
		case <-time.After(50 * time.Millisecond):
		}
		if resp, err := client.Get("http://" + address + "/minio/health/cluster"); err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return true
			}
		}
	}
}

// BucketName returns a name that no test has used. The bucket is not created.
func (s *Server) BucketName() string { return fmt.Sprint("bucket-", s.buckets.Add(1)) }

// Env returns the variables that lead a client to endpoint, which is the server or a proxy of it, and nowhere else.
func Env(endpoint string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_EC2_METADATA_SERVICE_ENDPOINT": endpoint,
	}
}

// Publish creates a bucket in which anyone may read the keys that match pattern.
func (s *Server) Publish(t testing.TB, bucket, pattern string) {
	t.Helper()
	_ = s.Client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}) // it may exist
	policy := fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":["*"]},`+
		`"Action":["s3:GetObject"],"Resource":["arn:aws:s3:::%s/%s"]}]}`, bucket, pattern)
	if err := s.Client.SetBucketPolicy(t.Context(), bucket, policy); err != nil {
		t.Fatal(err)
	}
}
