package store_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/bucketstore"
	"github.com/hfpipe/hfpipe/internal/objects/s3store"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
	"github.com/hfpipe/hfpipe/pkg/store"
)

var patient = retry.Policy{Retries: 5, Delay: time.Millisecond, Stall: time.Minute}

// remote is one store on a server whose requests can be failed.
type remote struct {
	env     []string // for a command
	connect func(retry.Policy) objects.Store
	// inject has decide choose the fault of each request, counted from 1; nil ends that.
	inject func(decide func(number int) hubtest.Fault)
}

func bucketRemote(t *testing.T) remote {
	server := hubtest.Start(t)
	server.PageSize = 3
	return remote{
		env: server.Env(),
		connect: func(policy retry.Policy) objects.Store {
			o, err := bucketstore.New(hub.New(hub.Config{Endpoint: server.URL, Token: hubtest.Token, Retry: policy}), hubtest.User+"/jobs-artifacts")
			check(t, err)
			return o
		},
		inject: func(decide func(int) hubtest.Fault) {
			if decide == nil {
				server.Inject(nil)
				return
			}
			server.Inject(func(r hubtest.Request) hubtest.Fault { return decide(r.Number) })
		},
	}
}

func s3Remote(t *testing.T, server *miniotest.Server) remote {
	var decider atomic.Value
	var requests atomic.Int32
	env := miniotest.Env(server.Proxy(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var fault hubtest.Fault
		if decide, _ := decider.Load().(func(int) hubtest.Fault); decide != nil {
			fault = decide(int(requests.Add(1)))
		}
		failS3(w, r, next, fault)
	}))
	env["HOME"] = t.TempDir()
	location := "s3://" + server.BucketName() + "/prefix"
	r := remote{
		inject: func(decide func(int) hubtest.Fault) { decider.Store(decide) },
		connect: func(policy retry.Policy) objects.Store {
			o, err := s3store.New(location, func(name string) string { return env[name] }, policy)
			check(t, err)
			return o
		},
	}
	for name, value := range env {
		r.env = append(r.env, name+"="+value)
	}
	return r
}

// failS3 gives the Hub test server's faults their S3 form.
func failS3(w http.ResponseWriter, r *http.Request, next http.Handler, fault hubtest.Fault) {
	if fault.Failure == "" {
		next.ServeHTTP(w, r)
		return
	}
	if fault.Applied {
		next.ServeHTTP(httptest.NewRecorder(), r)
	}
	if fault.Then != nil {
		fault.Then()
	}
	switch fault.Failure {
	case hubtest.Unavailable:
		miniotest.Refuse(w, r, http.StatusServiceUnavailable, "SlowDown")
	case hubtest.RateLimited:
		w.Header().Set("Retry-After", "0")
		miniotest.Refuse(w, r, http.StatusTooManyRequests, "SlowDown")
	case hubtest.Unsuccessful:
		miniotest.Refuse(w, r, http.StatusOK, "InternalError")
	case hubtest.Stall:
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	default:
		panic(http.ErrAbortHandler)
	}
}

func TestBucket(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a server")
	}
	t.Parallel()
	testRemote(t, bucketRemote, true)
}

func TestS3(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a server")
	}
	t.Parallel()
	server := miniotest.Start(t)
	t.Run("traffic", func(t *testing.T) { s3Traffic(t, server) })
	testRemote(t, func(t *testing.T) remote { return s3Remote(t, server) }, false)
}

func testRemote(t *testing.T, start func(*testing.T) remote, lastWriterWins bool) {
	conformance(t, func(t *testing.T) fixture {
		f := newFixture(t, start(t).connect(patient))
		f.lastWriterWins = lastWriterWins
		return f
	})
	b := newSample(t, 1)
	for _, c := range []struct {
		fault   hubtest.Fault
		retried bool // then the upload must survive
	}{
		{hubtest.Fault{Failure: hubtest.Unavailable}, false},
		{hubtest.Fault{Failure: hubtest.Unavailable}, true},
		{hubtest.Fault{Failure: hubtest.RateLimited}, true},
		{hubtest.Fault{Failure: hubtest.Reset, Applied: true}, true},
		{hubtest.Fault{Failure: hubtest.Stall}, false},
		{hubtest.Fault{Failure: hubtest.Unsuccessful}, false},
	} {
		policy := patient
		if !c.retried {
			policy.Retries = 0
		}
		if c.fault.Failure == hubtest.Stall {
			policy.Stall = 100 * time.Millisecond
		}
		t.Run(fmt.Sprintf("each request fails with %s, retried %v", c.fault.Failure, c.retried), func(t *testing.T) {
			t.Parallel()
			atEachRequest(t, start, b, func(t *testing.T, r remote, arm func(hubtest.Fault)) bool {
				arm(c.fault)
				_, err := store.On(r.connect(policy)).Put(t.Context(), b.reader(), store.PutOptions{})
				if c.retried {
					check(t, err)
				}
				return err == nil
			})
		})
	}
	t.Run("killed at each request", func(t *testing.T) {
		t.Parallel()
		program := filepath.Join(clitest.Bin(t, "hf-stage"), "hf-stage")
		atEachRequest(t, start, b, func(t *testing.T, r remote, arm func(hubtest.Fault)) bool {
			cmd := exec.Command(program, "put", "--store", r.connect(patient).URI(""))
			cmd.Env, cmd.Stdin = r.env, bytes.NewReader(b.stream(t))
			process := make(chan *os.Process, 1)
			arm(hubtest.Fault{Failure: hubtest.Reset, Applied: true, Then: func() { _ = (<-process).Kill() }})
			check(t, cmd.Start())
			process <- cmd.Process
			return cmd.Wait() == nil
		})
	})
}

// atEachRequest uploads to a new store with the first request failed, then the second, until an upload needs no more.
// upload reports whether it succeeded.
func atEachRequest(t *testing.T, start func(*testing.T) remote, b sample, upload func(*testing.T, remote, func(hubtest.Fault)) bool) {
	const fewestRequests = 10
	for victim, done := 1, false; !done; victim++ {
		passed := t.Run(fmt.Sprint(victim), func(t *testing.T) {
			r := start(t)
			var hit atomic.Bool
			succeeded := upload(t, r, func(fault hubtest.Fault) {
				r.inject(func(number int) hubtest.Fault {
					if number != victim {
						return hubtest.Fault{}
					}
					hit.Store(true)
					return fault
				})
			})
			r.inject(nil)
			f := newFixture(t, r.connect(patient))
			if succeeded {
				f.wantWhole(b)
			}
			f.wantRecovery(b)
			if done = !hit.Load(); done && succeeded && victim <= fewestRequests {
				t.Errorf("the upload took only %d requests", victim-1)
			}
		})
		done = done || !passed
	}
}
