package s3store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// TestMain hides the machine's own AWS settings, some of which minio-go reads by itself.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// instanceCredentials also shows that an expired token is fetched again.
func instanceCredentials(f fixture) {
	f.create(nil)
	var fetched atomic.Int32
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/role") {
			fmt.Fprint(w, "role")
			return
		}
		fetched.Add(1)
		fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":%q,"Expiration":%q}`,
			miniotest.AccessKey, miniotest.SecretKey, time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	defer metadata.Close()
	endpoint := f.server.Proxy(f, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if fetched.Load() == 1 {
			miniotest.Refuse(w, r, http.StatusBadRequest, "ExpiredToken")
		} else {
			server.ServeHTTP(w, r)
		}
	})
	for _, c := range []struct {
		disabled, code string
		fetched        int32
	}{{"true", "no_credentials", 0}, {"false", "", 2}} {
		s, err := openWith("s3://"+f.bucket, map[string]string{
			"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": c.disabled, "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.URL,
		})
		f.check(err)
		_, err = s.List(f.Context(), "")
		f.wantCode(err, c.code)
		if fetched.Load() != c.fetched {
			f.Errorf("credentials were fetched %d times, want %d", fetched.Load(), c.fetched)
		}
	}
}

func TestProfile(t *testing.T) {
	var authorization atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization.Store(r.Header.Get("Authorization"))
		fmt.Fprint(w, "<ListBucketResult/>")
	}))
	defer server.Close()
	env := map[string]string{"AWS_PROFILE": "work", "AWS_CONFIG_FILE": filepath.Join(t.TempDir(), "config"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(t.TempDir(), "keys")}
	for name, value := range env {
		t.Setenv(name, value)
	}
	list := func(keys string) error {
		config := "[profile work]\nregion = eu-west-2\nendpoint_url = " + server.URL + "\n"
		if os.WriteFile(env["AWS_CONFIG_FILE"], []byte(config), 0o600) != nil || os.WriteFile(env["AWS_SHARED_CREDENTIALS_FILE"], []byte(keys), 0o600) != nil {
			t.Fatal("cannot write the settings")
		}
		s, err := openWith("s3://bucket", env)
		if err == nil {
			_, err = s.List(t.Context(), "")
		}
		return err
	}
	const keys = "\uFEFF[work]\r\naws_access_key_id = FROMFILE\r\naws_secret_access_key = hidden\r\n"
	wantKey := func(id string) {
		t.Helper()
		if err := list(keys); err != nil || !strings.Contains(fmt.Sprint(authorization.Load()), id) || !strings.Contains(fmt.Sprint(authorization.Load()), "/eu-west-2/") {
			t.Errorf("signed as %v, want %s: %v", authorization.Load(), id, err)
		}
	}
	wantKey("FROMFILE")
	for keys, want := range map[string]string{"[work]\nhidden\n": "INI", "[work]\nrole_arn = x\nmfa_serial = y\n": "export-credentials",
		"[work]\nrole_arn = x\n": "source_profile", "[work]\nrole_arn = x\nsource_profile = work\n": "its own source_profile",
		"[work]\ncredential_process = echo hidden\n": "not JSON", "[work]\nservices = typo\n": "no such section",
		"": "metadata is disabled"} {
		if err := fmt.Sprint(list(keys)); !strings.Contains(err, want) || strings.Contains(err, "hidden") {
			t.Errorf("%q: %s", keys, err)
		}
	}
	env["AWS_ACCESS_KEY_ID"] = "FROMENV"
	if err := list(keys); fault.CodeOf(err) != "no_credentials" {
		t.Errorf("half a key pair: %v", err)
	}
	env["AWS_SECRET_ACCESS_KEY"] = "hidden"
	wantKey("FROMENV")
	env["AWS_PROFILE"] = "typo"
	if err := list(keys); fault.KindOf(err) != fault.Misuse {
		t.Errorf("an unknown profile: %v", err)
	}
}

// withConfig returns an environment whose only settings are text.
func withConfig(t *testing.T, text string) map[string]string {
	file := filepath.Join(t.TempDir(), "config")
	clitest.Must(t, os.WriteFile(file, []byte(text), 0o600))
	return map[string]string{"AWS_CONFIG_FILE": file, "AWS_REGION": "us-east-1"}
}

// assumesRole has MinIO issue the temporary keys. The profile's endpoint_url is a closed port, so nothing can go to AWS.
func assumesRole(f fixture) {
	f.create(nil)
	program := filepath.Join(f.TempDir(), "my keys")
	f.check(os.WriteFile(program, fmt.Appendf(nil, `echo '{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q}'`, miniotest.AccessKey, miniotest.SecretKey), 0o700))
	var assumed, listedAs atomic.Value
	endpoint := f.server.Proxy(f, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			assumed.Store(string(body))
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		listedAs.Store(r.Header.Get("Authorization"))
		server.ServeHTTP(w, r)
	})
	s, err := openWith("s3://"+f.bucket, withConfig(f.T, `[default]
endpoint_url = http://127.0.0.1:1
services = local
role_arn = arn:aws:iam::123456789012:role/bench
external_id = outside
source_profile = base

[profile base]
credential_process = "`+program+`"

[services local]
s3 =
  endpoint_url = `+endpoint+`
sts =
  endpoint_url = `+endpoint+"\n"))
	f.check(err)
	_, err = s.List(f.Context(), "")
	f.check(err)
	if asked := fmt.Sprint(assumed.Load()); !strings.Contains(asked, "role%2Fbench") || !strings.Contains(asked, "ExternalId=outside") ||
		strings.Contains(fmt.Sprint(listedAs.Load()), miniotest.AccessKey) {
		f.Errorf("asked for %s, and listed as %s", asked, listedAs.Load())
	}
}

func TestTheHubsGatewayIsRefusedBeforeAnyRequest(t *testing.T) {
	for _, endpoint := range []string{"https://s3.hf.co/acme", "https://S3.hf.co"} {
		_, err := openWith("s3://bucket", miniotest.Env(endpoint))
		if refusal, ok := errors.AsType[*fault.Error](err); !ok || refusal.Kind != fault.Misuse || !strings.Contains(refusal.Hint, "hf://buckets/") {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
}

func TestBadAddresses(t *testing.T) {
	for _, c := range [][2]string{
		{"s3://", "http://127.0.0.1:1"}, {"s3:/bucket", "http://127.0.0.1:1"}, {"s3://key:hidden@bucket", "http://127.0.0.1:1"},
		{"s3://bucket/a/../b", "http://127.0.0.1:1"}, {"s3://bucket", "127.0.0.1:1"}, {"s3://bucket", "http://key:hidden@127.0.0.1:1"},
		{"s3://bucket", "http://127.0.0.1:1/path"},
	} {
		if _, err := openWith(c[0], miniotest.Env(c[1])); fault.KindOf(err) != fault.Misuse || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s at %s: %v", c[0], c[1], err)
		}
	}
}

func FuzzLocation(f *testing.F) {
	for _, seed := range []string{"s3://bucket", "s3://bucket/a b/c/", "s3://bucket//a", "s3://Bucket.x/.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, location string) {
		s, err := openWith(location, miniotest.Env("http://127.0.0.1:1"))
		if err == nil && s.URI("") != strings.TrimRight(location, "/") {
			t.Errorf("%q is written back as %q", location, s.URI(""))
		}
	})
}
