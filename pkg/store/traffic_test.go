package store_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hfpipe/hfpipe/internal/objects/bucketstore"
	"github.com/hfpipe/hfpipe/internal/objects/s3store"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// Each put here has a client of its own, as a new process would.

func TestBucketTraffic(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a server")
	}
	t.Parallel()
	server, cache := hubtest.Start(t), t.TempDir()
	b := tasksSample(t).encoding(t, string(objectstest.Random(255, 14<<20)))
	open := func() fixture {
		o, err := bucketstore.New(hub.New(hub.Config{Endpoint: server.URL, Token: hubtest.Token, Retry: retry.Policy{Stall: patient.Stall}}), "acme/store")
		check(t, err)
		return fixture{T: t, objects: o, store: store.Caching(o, cache)}
	}
	var carried atomic.Int64
	server.Inject(func(r hubtest.Request) hubtest.Fault {
		if r.Host == hubtest.CAS && r.Method == http.MethodPost && carried.Add(1<<20) > b.PayloadBytes*8/10 {
			return hubtest.Fault{Failure: hubtest.Reset}
		}
		return hubtest.Fault{}
	})
	if _, err := open().put(b, store.PutOptions{}); err == nil {
		t.Fatal("the upload was not cut")
	}
	server.Inject(nil)
	for _, step := range []struct {
		action store.Action
		share  int64 // in percent
	}{{store.Uploaded, 40}, {store.Reused, 1}} {
		server.Count()
		receipt, err := open().put(b, store.PutOptions{})
		_, _, resolveErr := open().store.Resolve(t.Context(), b.Lock())
		check(t, errors.Join(resolveErr, open().store.Check(t.Context(), b.Lock())))
		if traffic := server.Count(); traffic.CDN > 0 || err != nil || receipt.Action != step.action || traffic.Received+traffic.Sent > b.PayloadBytes*step.share/100 {
			t.Errorf("%s, with %+v of %d bytes: %v", receipt.Action, traffic, b.PayloadBytes, err)
		}
	}
	open().wantWhole(b)

	// Only a download shows rot behind a checksum that is on record.
	server.Rot("acme/store", b.payloadKey())
	_, err := open().put(b, store.PutOptions{ReadBack: true})
	open().wantRejected(err, "store_conflict")
}

// s3Traffic reuses a bundle that went up in parts.
func s3Traffic(t *testing.T, server *miniotest.Server) {
	var downloads atomic.Int32
	env := miniotest.Env(server.Proxy(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && r.URL.RawQuery == "" && r.Header.Get("Authorization") != "" {
			downloads.Add(1)
		}
		next.ServeHTTP(w, r)
	}))
	env["HOME"] = t.TempDir()
	location, b := "s3://"+server.BucketName(), tasksSample(t).encoding(t, strings.Repeat("x", 1<<20))
	var f fixture
	for _, want := range []store.Action{store.Uploaded, store.Reused} {
		o, err := s3store.New(location, func(name string) string { return env[name] }, patient)
		check(t, err)
		f = newFixture(t, o)
		if receipt, err := f.put(b, store.PutOptions{}); err != nil || receipt.Action != want || downloads.Load() > 0 {
			t.Errorf("%s after %d downloads: %v", receipt.Action, downloads.Load(), err)
		}
	}
	check(t, f.store.Get(t.Context(), b.ContentDigest, io.Discard, store.GetOptions{}))
	if downloads.Load() != 2 {
		t.Errorf("a Get counts as %d downloads", downloads.Load())
	}
}
