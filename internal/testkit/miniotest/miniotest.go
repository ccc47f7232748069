// Package miniotest runs a real MinIO server on loopback for a test.
package miniotest

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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

	process *os.Process
	exited  chan struct{}
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	clitest.Need(t, "minio")
	s, err := New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// New runs a server that keeps its files in dir. The caller closes it.
func New(dir string) (s *Server, err error) {
	for range 3 { // another process may take the port first
		if s, err = serve(dir); err == nil {
			break
		}
	}
	return s, err
}

// Close stops the server.
func (s *Server) Close() {
	_ = s.process.Kill()
	<-s.exited
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

func serve(dir string) (*Server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + address, exited: make(chan struct{})}
	if s.Client, err = minio.NewCore(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1"}); err != nil {
		return nil, err
	}
	cmd := exec.Command("minio", "server", "--quiet", "--address", address, filepath.Join(dir, "data"))
	cmd.Env = []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_DRIVE_SYNC=off",
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		close(s.exited)
	}()
	if !s.becomesReady() {
		s.Close()
		return nil, fmt.Errorf("minio did not become ready:\n%s", &output)
	}
	return s, nil
}

func (s *Server) becomesReady() bool {
	client := http.Client{Timeout: startTimeout}
	for deadline := time.After(startTimeout); ; {
		select {
		case <-s.exited:
			return false
		case <-deadline:
			return false
		case <-time.After(50 * time.Millisecond):
		}
		if resp, err := client.Get(s.URL + "/minio/health/cluster"); err == nil {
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
