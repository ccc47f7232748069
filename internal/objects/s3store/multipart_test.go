package s3store_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
)

// cutAfter returns a link that is dead once it has been asked to carry more than limit bytes, and counts them.
func cutAfter(limit int64, carried *atomic.Int64) miniotest.Middleware {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if carried.Add(r.ContentLength) > limit {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	}
}

func (f fixture) cutUpload(c objects.Content) {
	f.create(nil)
	f.wantCode(f.open(cutAfter(c.Size*8/10, new(atomic.Int64))).Put(f.Context(), "key", c), "network")
}

func uploadResumes(f fixture) {
	c := objects.Bytes(objectstest.Random(1, 31<<20))
	f.cutUpload(c)
	var again atomic.Int64
	f.check(f.open(cutAfter(c.Size, &again)).Put(f.Context(), "key", c))
	if again.Load() > c.Size*4/10 {
		f.Errorf("%d of %d bytes were sent again", again.Load(), c.Size)
	}
	f.check(objects.Compare(f.Context(), f.open(nil), "key", c))
}

func resumesWithoutChecksums(f fixture) {
	f.cutUpload(large)
	var again atomic.Int64
	f.check(f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		again.Add(r.ContentLength)
		relay(w, r, server, func(answer *httptest.ResponseRecorder) {
			answer.Body = bytes.NewBuffer(bytes.ReplaceAll(answer.Body.Bytes(), []byte("ChecksumSHA256>"), []byte("ChecksumUNUSED>")))
		})
	}).Put(f.Context(), "key", large))
	if again.Load() > large.Size*6/10 {
		f.Errorf("%d of %d bytes were sent again", again.Load(), large.Size)
	}
}

func foreignUpload(f fixture) {
	f.cutUpload(objects.Bytes(objectstest.Random(2, int(large.Size))))
	f.check(f.open(nil).Put(f.Context(), "key", large))
	f.check(objects.Compare(f.Context(), f.open(nil), "key", large))
}

func abortedUpload(f fixture) {
	f.cutUpload(large)
	var aborted atomic.Bool
	s := f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("partNumber") && !aborted.Swap(true) {
			_ = f.server.Client.RemoveIncompleteUpload(f.Context(), f.bucket, "team/key")
		}
		server.ServeHTTP(w, r)
	})
	f.check(s.Put(f.Context(), "key", large))
	f.check(objects.Compare(f.Context(), s, "key", large))
}

// unfinishedUploads has no prefix in its store: MinIO lists the uploads of one key, or else of the whole bucket.
func unfinishedUploads(f fixture) {
	s, err := openWith("s3://"+f.bucket, miniotest.Env(f.server.URL))
	f.check(err)
	f.cutUpload(large)
	found, err := s.Unfinished(f.Context())
	if err != nil || len(found) != 1 || found[0].Key != "team/key" || found[0].Size != smallestPart || found[0].Modified.IsZero() {
		f.Fatalf("Unfinished = %+v, %v", found, err)
	}
	for range 2 {
		f.check(s.Abandon(f.Context(), found[0]))
	}
	if n := f.pendingUploads(); n != 0 {
		f.Errorf("%d uploads are pending", n)
	}
}
