package s3store_test

import (
	"net/http"
	"net/http/httptest"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
)

const payloadKey = "benchmark-bundles/sha256/abc/payload.tar.zst"

var secret = objects.Bytes([]byte("held-out tasks"))

func (f fixture) forbidBodies(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if r.ContentLength != 0 {
		f.Errorf("%s %s has a body", r.Method, r.URL)
	}
	server.ServeHTTP(w, r)
}

// denyMissing does as AWS does where strangers may read and not list.
func denyMissing(w http.ResponseWriter, r *http.Request, server http.Handler) {
	relay(w, r, server, func(answer *httptest.ResponseRecorder) {
		if !signed(r) && answer.Code == http.StatusNotFound {
			answer.Code = http.StatusForbidden
		}
	})
}

func publicBucket(f fixture) {
	for _, pattern := range []string{"*", "team/benchmark-bundles/*"} {
		f.server.Publish(f, f.bucket, pattern)
		s := f.open(f.forbidBodies)
		f.wantCode(s.ProvePrivate(f.Context(), false), "store_public")
		f.wantCode(s.ProvePrivate(f.Context(), true), "store_public")
		f.wantEmpty()
	}
	f.server.Publish(f, f.bucket, "website/*")
	f.check(f.create(nil).Put(f.Context(), payloadKey, secret))
}

func publicLikeAWS(f fixture) {
	f.server.Publish(f, f.bucket, "*")
	f.wantCode(f.open(denyMissing).ProvePrivate(f.Context(), true), "store_public")
	f.wantEmpty()
	f.check(f.open(nil).Put(f.Context(), payloadKey, secret))
	f.wantCode(f.open(denyMissing).ProvePrivate(f.Context(), false), "store_public")
}

func publicKey(f fixture) {
	f.server.Publish(f, f.bucket, "*.zst")
	f.wantCode(f.create(f.forbidBodies).Put(f.Context(), payloadKey, secret), "store_public")
	f.wantCode(f.create(denyMissing).Put(f.Context(), payloadKey, secret), "store_public")
	f.wantEmpty()
}

func unknownVisibility(f fixture) {
	s := f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if signed(r) {
			server.ServeHTTP(w, r)
		} else {
			miniotest.Refuse(w, r, http.StatusBadRequest, "InvalidArgument")
		}
	})
	f.wantCode(s.ProvePrivate(f.Context(), true), "store_public")
}

func dryRunCreatesNothing(f fixture) {
	s := f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet {
			f.Errorf("%s %s", r.Method, r.URL)
		}
		server.ServeHTTP(w, r)
	})
	f.check(s.ProvePrivate(f.Context(), false))
	f.create(nil)
	f.check(s.ProvePrivate(f.Context(), false))
}

func deniedLikeR2(f fixture) {
	f.check(f.create(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if signed(r) {
			server.ServeHTTP(w, r)
		} else {
			http.Error(w, `<?xml version="1.0" encoding="UTF-8"?><Error><Code>InvalidArgument</Code><Message>Authorization</Message></Error>`, http.StatusBadRequest)
		}
	}).Put(f.Context(), payloadKey, secret))
}
