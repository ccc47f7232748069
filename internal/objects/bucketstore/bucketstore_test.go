package bucketstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/bucketstore"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const bucket = "acme/jobs-artifacts"

func open(t *testing.T, server *hubtest.Server) *bucketstore.Store {
	t.Helper()
	config, err := hub.FromEnv(server.Getenv)
	clitest.Must(t, err)
	s, err := bucketstore.New(hub.New(config), bucket)
	clitest.Must(t, err)
	return s
}

func TestContract(t *testing.T) {
	t.Parallel()
	objectstest.Run(t, objectstest.Backend{LastWriterWins: true, New: func(t *testing.T) objects.Store {
		server := hubtest.Start(t)
		server.PageSize = 2
		return open(t, server)
	}})
}

func started(t *testing.T) (*hubtest.Server, *bucketstore.Store) {
	server := hubtest.Start(t)
	s := open(t, server)
	clitest.Must(t, s.ProvePrivate(t.Context(), true))
	return server, s
}

func count(server *hubtest.Server, part string) (n int) {
	for _, request := range server.Requests() {
		if strings.Contains(request.String(), part) {
			n++
		}
	}
	return n
}

func wantFile(t *testing.T, server *hubtest.Server, key string, want []byte) {
	t.Helper()
	if got, _ := server.File(bucket, key); !bytes.Equal(got, want) {
		t.Errorf("%s holds %d bytes that are not the %d wanted", key, len(got), len(want))
	}
}

func TestNothingIsSentToABucketThatIsNotPrivate(t *testing.T) {
	t.Parallel()
	for _, visibility := range []hubtest.Visibility{hubtest.Public, hubtest.Undisclosed} {
		server := hubtest.Start(t)
		server.CreateBucket(bucket, visibility)
		s := open(t, server)
		for _, err := range []error{s.Put(t.Context(), "key", objects.Bytes([]byte("x"))), s.ProvePrivate(t.Context(), true), s.ProvePrivate(t.Context(), false)} {
			if fault.CodeOf(err) != "store_public" || count(server, "POST") > 0 {
				t.Errorf("%v, after %v", err, server.Requests())
			}
		}
	}
}

func TestAPutOutlivesAnyOneFailure(t *testing.T) {
	t.Parallel()
	data := objectstest.Random(1, 20_000)
	for _, failure := range []hubtest.Failure{hubtest.InternalError, hubtest.Unavailable, hubtest.RateLimited, hubtest.Reset, hubtest.Unsuccessful, hubtest.Cut} {
		for _, applied := range []bool{false, true} {
			for n, hit := 1, true; hit; n++ {
				server, s := started(t)
				at := len(server.Requests()) + n
				server.Inject(func(r hubtest.Request) hubtest.Fault {
					return map[int]hubtest.Fault{at: {Failure: failure, Applied: applied}}[r.Number]
				})
				if err := s.Put(t.Context(), "key", objects.Bytes(data)); err != nil {
					t.Errorf("%s at request %d: %v", failure, n, err)
				}
				wantFile(t, server, "key", data)
				hit = len(server.Requests()) >= at
			}
		}
	}
}

func TestAFailureThatLastsIsExplained(t *testing.T) {
	t.Parallel()
	for failure, code := range map[hubtest.Failure]string{hubtest.Unavailable: "service_unavailable", hubtest.Unsuccessful: "hub_not_applied"} {
		server, s := started(t)
		server.Inject(func(r hubtest.Request) hubtest.Fault {
			return map[bool]hubtest.Fault{true: {Failure: failure}}[strings.HasSuffix(r.Path, "/batch")]
		})
		err := s.Put(t.Context(), "key", objects.Bytes([]byte("x")))
		id := fmt.Sprintf("(request id request-%d)", len(server.Requests()))
		if fault.CodeOf(err) != code || !strings.Contains(err.Error(), id) || strings.Contains(err.Error(), "html") || count(server, "/batch") != 6 {
			t.Errorf("%v, after %d tries", err, count(server, "/batch"))
		}
	}
}

func TestSeveralXorbsAreInFlight(t *testing.T) {
	t.Parallel()
	server, s := started(t)
	var together sync.WaitGroup
	together.Add(3)
	server.Inject(func(r hubtest.Request) hubtest.Fault {
		if r.Method == http.MethodPost && strings.HasPrefix(r.Path, "/v1/xorbs/") {
			together.Done()
			together.Wait()
		}
		return hubtest.Fault{}
	})
	data := objectstest.Random(1, 5<<19)
	clitest.Must(t, s.Put(t.Context(), "key", objects.Bytes(data)))
	wantFile(t, server, "key", data)
	if tokens := count(server, "xet-write-token"); tokens != 1 {
		t.Errorf("%d tokens were fetched", tokens)
	}
}

func TestNoFileIsNamedUnlessEachOfItsXorbsArrived(t *testing.T) {
	t.Parallel()
	data := objectstest.Random(1, 5<<19)
	for lost := range int32(3) {
		server, s := started(t)
		var xorbs atomic.Int32
		var doomed atomic.Value
		server.Inject(func(r hubtest.Request) hubtest.Fault {
			if strings.HasPrefix(r.Path, "/v1/xorbs/") && xorbs.Add(1) == lost+1 {
				doomed.Store(r.Path)
			}
			return map[bool]hubtest.Fault{true: {Failure: hubtest.Unavailable}}[doomed.Load() == r.Path]
		})
		if err := s.Put(t.Context(), "key", objects.Bytes(data)); fault.CodeOf(err) != "service_unavailable" || count(server, "/shards")+count(server, "/batch") > 0 {
			t.Errorf("without xorb %d: %v, after %v", lost, err, server.Requests())
		}
	}
}

func TestTheCASTokenIsRefreshed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		life          time.Duration
		revocations   int32
		tokens, posts int
	}{"about to end": {30 * time.Second, 0, 2, 2}, "rejected": {time.Hour, 1, 2, 3}, "always rejected": {time.Hour, 99, 2, 2}} {
		server := hubtest.Start(t)
		server.GrantLife = c.life
		server.CreateBucket(bucket, hubtest.Private)
		var posts atomic.Int32
		server.Inject(func(r hubtest.Request) hubtest.Fault {
			if r.Host == hubtest.CAS && posts.Add(1) <= c.revocations {
				server.ExpireGrants()
			}
			return hubtest.Fault{}
		})
		err := open(t, server).Put(t.Context(), "key", objects.Bytes([]byte("x")))
		if (err != nil) != (c.revocations > 1) || count(server, "xet-write-token") != c.tokens || int(posts.Load()) != c.posts {
			t.Errorf("%s: %v, after %v", name, err, server.Requests())
		}
	}
}

func TestARivalIsNoticed(t *testing.T) {
	t.Parallel()
	rival := []byte("rival")
	for name, c := range map[string]struct {
		route   string
		nth     int
		failure hubtest.Failure
	}{"during the upload": {"/v1/shards", 1, ""}, "before a resend": {"/batch", 1, hubtest.InternalError}, "after our write": {"/paths-info", 3, ""}} {
		server, s := started(t)
		server.Inject(func(r hubtest.Request) hubtest.Fault {
			if !strings.HasSuffix(r.Path, c.route) || count(server, c.route) != c.nth {
				return hubtest.Fault{}
			}
			server.Put(bucket, "key", rival)
			return hubtest.Fault{Failure: c.failure}
		})
		if err := s.Put(t.Context(), "key", objects.Bytes([]byte("ours"))); !errors.Is(err, objects.ErrExists) {
			t.Errorf("%s: %v", name, err)
		}
		wantFile(t, server, "key", rival)
	}
}

func TestADownloadResumesWithAFreshSignature(t *testing.T) {
	t.Parallel()
	server, s := started(t)
	data := objectstest.Random(1, 1<<20)
	server.Put(bucket, "key", data)
	var fetches atomic.Int32
	server.Inject(func(r hubtest.Request) hubtest.Fault {
		if r.Host != hubtest.CDN {
			return hubtest.Fault{}
		}
		// More cuts than there are retries, and one signature that has expired.
		switch n := fetches.Add(1); {
		case n == 3:
			server.ExpireGrants()
		case n <= 10:
			return hubtest.Fault{Failure: hubtest.Cut}
		}
		return hubtest.Fault{}
	})
	got, err := objects.ReadAll(t.Context(), s, "key", 1<<20)
	requests := server.Requests()
	if last := requests[len(requests)-1].Header.Get("Range"); err != nil || !bytes.Equal(got, data) || last != fmt.Sprintf("bytes=%d-", 1<<20-1<<11) {
		t.Errorf("%d bytes, the last from %s: %v", len(got), last, err)
	}
}

func TestASignatureStaysOutOfMessages(t *testing.T) {
	t.Parallel()
	for _, failure := range []hubtest.Failure{"", hubtest.Reset, hubtest.Unavailable} {
		server, s := started(t)
		server.Put(bucket, "key", []byte("x"))
		server.Inject(func(r hubtest.Request) hubtest.Fault {
			server.ExpireGrants() // the CDN's refusal repeats the whole URL
			return map[hubtest.Host]hubtest.Fault{hubtest.CDN: {Failure: failure}}[r.Host]
		})
		_, err := s.Open(t.Context(), "key")
		if err == nil || errors.Is(err, io.EOF) || strings.Contains(err.Error(), "grant-") || !strings.Contains(err.Error(), "/file/") {
			t.Errorf("%q: %v", failure, err)
		}
	}
}
