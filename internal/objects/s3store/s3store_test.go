package s3store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/s3store"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const smallestPart = 5 << 20

// large needs three parts.
var large = objects.Bytes(objectstest.Random(1, 2*smallestPart+1))

// fixture is a bucket of a test's own, reached through a proxy.
type fixture struct {
	*testing.T
	server *miniotest.Server
	bucket string
}

func openWith(location string, env map[string]string) (*s3store.Store, error) {
	all := map[string]string{"HOME": "/nonexistent", "AWS_EC2_METADATA_DISABLED": "true"}
	maps.Copy(all, env)
	return s3store.New(location, func(name string) string { return all[name] }, retry.Policy{Retries: 3, Delay: time.Millisecond, Stall: time.Minute})
}

func (f fixture) open(handle miniotest.Middleware) *s3store.Store {
	endpoint := f.server.URL
	if handle != nil {
		endpoint = f.server.Proxy(f, handle)
	}
	s, err := openWith("s3://"+f.bucket+"/team", miniotest.Env(endpoint))
	f.check(err)
	return s
}

func (f fixture) create(handle miniotest.Middleware) *s3store.Store {
	s := f.open(handle)
	f.check(s.ProvePrivate(f.Context(), true))
	return s
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) wantCode(err error, code string) {
	f.Helper()
	if fault.CodeOf(err) != code {
		f.Fatalf("got %v (%s), want the code %s", err, fault.CodeOf(err), code)
	}
}

func (f fixture) wantEmpty() {
	f.Helper()
	if found, err := f.open(nil).List(f.Context(), ""); err != nil || len(found) > 0 {
		f.Errorf("the store holds %v (%v)", found, err)
	}
}

func (f fixture) pendingUploads() int {
	pending, err := f.server.Client.ListMultipartUploads(f.Context(), f.bucket, "team/key", "", "", "", 10)
	f.check(err)
	return len(pending.Uploads)
}

func signed(r *http.Request) bool { return r.Header.Get("Authorization") != "" }

func isDownload(r *http.Request) bool {
	return r.Method == http.MethodGet && signed(r) && strings.HasSuffix(r.URL.Path, "/key")
}

// relay passes on the server's answer after change has seen it.
func relay(w http.ResponseWriter, r *http.Request, server http.Handler, change func(*httptest.ResponseRecorder)) {
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	change(answer)
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

func TestOnMinIO(t *testing.T) {
	server := miniotest.Start(t)
	t.Run("conformance", func(t *testing.T) {
		objectstest.Run(t, objectstest.Backend{New: func(t *testing.T) objects.Store { return fixture{t, server, server.BucketName()}.open(nil) }})
	})
	for name, test := range map[string]func(fixture){
		"the server's checksum spares a download":    checksumSparesDownload,
		"without a checksum the object is read back": readsBackWithoutChecksum,
		"a key made during a multipart upload stays": rivalDuringMultipart,
		"a server that ignores the condition":        conditionIgnored,
		"parts of failed and killed uploads go":      partsAreFreed,
		"a writer dies at each request":              diesAtEachRequest,
		"an upload that was cut resumes":             uploadResumes,
		"an upload of other bytes is left alone":     foreignUpload,
		"an upload that ends under us starts again":  abortedUpload,
		"unfinished uploads are listed and freed":    unfinishedUploads,
		"it resumes by ETags too":                    resumesWithoutChecksums,
		"a denial as R2 words it":                    deniedLikeR2,
		"a wrong clock":                              wrongClock,
		"a role":                                     assumesRole,
		"a lost completion":                          lostCompletion,
		"a download resumes":                         downloadResumes,
		"no other answer passes for a listing":       falseListing,
		"a listing has pages":                        listingHasPages,
		"a public bucket gets no byte":               publicBucket,
		"a public bucket that denies missing keys":   publicLikeAWS,
		"a policy that opens one key":                publicKey,
		"unknown visibility":                         unknownVisibility,
		"a dry run creates nothing":                  dryRunCreatesNothing,
		"errors":                                     errorsAreClear,
		"credentials from instance metadata":         instanceCredentials,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(fixture{t, server, server.BucketName()})
		})
	}
}

func checksumSparesDownload(f fixture) {
	var parts, downloads atomic.Int32
	s := f.create(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("partNumber") {
			parts.Add(1)
		} else if isDownload(r) {
			downloads.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	atLimit := objects.Bytes(make([]byte, 2*smallestPart))
	f.check(s.Put(f.Context(), "whole/key", atLimit))
	f.check(s.Put(f.Context(), "key", large))
	f.check(objects.Confirm(f.Context(), s, "whole/key", atLimit))
	f.check(objects.Confirm(f.Context(), s, "key", large))
	if same, err := s.Holds(f.Context(), "key", objects.Bytes(make([]byte, large.Size))); same || err != nil {
		f.Errorf("it holds other bytes of that size: %v, %v", same, err)
	}
	if parts.Load() != 3 || downloads.Load() != 0 {
		f.Errorf("%d parts and %d downloads", parts.Load(), downloads.Load())
	}
	f.check(objects.Compare(f.Context(), s, "key", large))
}

func readsBackWithoutChecksum(f fixture) {
	s := f.create(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		relay(w, r, server, func(answer *httptest.ResponseRecorder) {
			answer.Header().Del("X-Amz-Checksum-Sha256")
			if isDownload(r) && strings.Contains(r.URL.Path, "rotten") {
				answer.Body.Bytes()[0] ^= 1
			}
		})
	})
	f.check(s.Put(f.Context(), "sound/key", objects.Bytes([]byte("data"))))
	if err := s.Put(f.Context(), "rotten/key", objects.Bytes([]byte("data"))); !errors.Is(err, objects.ErrDiffers) {
		f.Errorf("Put: %v", err)
	}
}

func rivalDuringMultipart(f fixture) {
	rival := objects.Bytes([]byte("rival"))
	s := f.create(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") {
			_ = f.open(nil).Put(f.Context(), "key", rival)
		}
		server.ServeHTTP(w, r)
	})
	if err := s.Put(f.Context(), "key", large); !errors.Is(err, objects.ErrExists) {
		f.Errorf("Put: %v", err)
	}
	f.check(objects.Compare(f.Context(), s, "key", rival))
}

func conditionIgnored(f fixture) {
	f.check(f.create(nil).Put(f.Context(), "key", objects.Bytes([]byte("first"))))
	s := f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodHead {
			f.Errorf("%s %s was sent, and such a server would have obeyed", r.Method, r.URL)
		}
		server.ServeHTTP(w, r)
	})
	if err := s.Put(f.Context(), "key", large); !errors.Is(err, objects.ErrExists) {
		f.Errorf("Put: %v", err)
	}
}

func partsAreFreed(f fixture) {
	s := f.create(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Get("partNumber") == "3" {
			miniotest.Refuse(w, r, http.StatusForbidden, "AccessDenied")
		} else {
			server.ServeHTTP(w, r)
		}
	})
	f.wantCode(s.Put(f.Context(), "key", large), "access_denied")
	f.wantEmpty()
	_, err := f.server.Client.NewMultipartUpload(f.Context(), f.bucket, "team/key", minio.PutObjectOptions{})
	f.check(err)
	if n := f.pendingUploads(); n != 2 {
		f.Errorf("%d uploads are pending, want the failed and the abandoned one", n)
	}
	f.check(f.open(nil).Put(f.Context(), "key", large))
	if n := f.pendingUploads(); n != 0 {
		f.Errorf("%d uploads are pending after a success", n)
	}
}

// diesAtEachRequest lets no request of a multipart upload through after the nth, so that the writer cannot clean up either.
func diesAtEachRequest(f fixture) {
	f.create(nil)
	for n, died := int32(0), true; died; n++ {
		var requests atomic.Int32
		died = f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if requests.Add(1) > n {
				miniotest.Refuse(w, r, http.StatusForbidden, "AccessDenied")
			} else {
				server.ServeHTTP(w, r)
			}
		}).Put(f.Context(), "key", large) != nil
		s := f.open(nil)
		f.check(objects.Ensure(f.Context(), s, "key", large))
		if pending := f.pendingUploads(); pending != 0 || !died && n < 7 {
			f.Fatalf("after request %d, %d uploads are pending", n, pending)
		}
		f.check(s.Delete(f.Context(), "key"))
	}
}

// lostCompletion loses the first answer to every step of a multipart upload.
func lostCompletion(f fixture) {
	var start, part, completion atomic.Int32
	s := f.create(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		query, post := r.URL.Query(), r.Method == http.MethodPost
		switch completes := post && query.Has("uploadId"); {
		case completes && completion.Add(1) == 1:
			miniotest.Refuse(w, r, http.StatusOK, "InternalError")
		case completes && completion.Load() == 2, post && query.Has("uploads") && start.Add(1) == 1, query.Has("partNumber") && part.Add(1) == 1:
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			server.ServeHTTP(w, r)
		}
	})
	f.check(objects.Ensure(f.Context(), s, "key", large))
	f.check(objects.Compare(f.Context(), s, "key", large))
	if completion.Load() != 3 || f.pendingUploads() != 0 {
		f.Errorf("%d completions, %d pending uploads", completion.Load(), f.pendingUploads())
	}
}

func downloadResumes(f fixture) {
	data := objectstest.Random(2, 1000)
	f.check(f.create(nil).Put(f.Context(), "key", objects.Bytes(data)))
	var requests atomic.Int32
	var replaced atomic.Bool
	s := f.open(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		n := requests.Add(1)
		relay(w, r, server, func(answer *httptest.ResponseRecorder) {
			answer.Body.Truncate(min(100, answer.Body.Len()))
			if replaced.Load() {
				answer.Header().Set("ETag", fmt.Sprint(n))
			}
		})
	})
	got, err := objects.ReadAll(f.Context(), s, "key", 1000)
	if err != nil || !bytes.Equal(got, data) || requests.Load() != 10 {
		f.Errorf("%d bytes in %d requests: %v", len(got), requests.Load(), err)
	}
	replaced.Store(true)
	_, err = objects.ReadAll(f.Context(), s, "key", 1000)
	f.wantCode(err, "store_changed")
}

func listingHasPages(f fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	var cancelling atomic.Bool
	s := f.open(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		page := `<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken><Contents><Key>team/a</Key></Contents><Contents><Key>team/folder/</Key></Contents>`
		if r.URL.Query().Get("continuation-token") == "next" {
			page = `<Contents><Key>team/b</Key></Contents>`
		} else if cancelling.Load() {
			defer cancel()
		}
		_, _ = io.WriteString(w, "<ListBucketResult>"+page+"</ListBucketResult>")
	})
	if found, err := s.List(ctx, ""); err != nil || len(found) != 2 || found[1].Key != "b" {
		f.Errorf("List = %v, %v", found, err)
	}
	cancelling.Store(true)
	if found, err := s.List(ctx, ""); !errors.Is(err, context.Canceled) {
		f.Errorf("a cancelled List = %v, %v", found, err)
	}
}

func falseListing(f fixture) {
	for _, body := range []string{"", "<Error><Code>InternalError</Code></Error>", "<html>Sign in</html>", "<ListBucketResult><Contents>"} {
		s := f.open(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, body) })
		if found, err := s.List(f.Context(), "job-inputs"); err == nil || fault.KindOf(err) != fault.Environment {
			f.Errorf("%q is the listing %v: %v", body, found, err)
		}
	}
}

func errorsAreClear(f fixture) {
	f.create(nil)
	env := miniotest.Env(f.server.URL)
	env["AWS_SECRET_ACCESS_KEY"] = "wrong-secret-key"
	s, err := openWith("s3://"+f.bucket, env)
	f.check(err)
	_, err = s.List(f.Context(), "")
	f.wantCode(err, "access_denied")
	if text := err.Error(); !strings.Contains(text, "SignatureDoesNotMatch") || !strings.Contains(text, "request id") || strings.Contains(text, "wrong-secret") {
		f.Errorf("message: %s", text)
	}
	for status, wantRequests := range map[int]int32{http.StatusServiceUnavailable: 4, http.StatusTeapot: 1} {
		var requests atomic.Int32
		_, err := f.open(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			requests.Add(1)
			w.Header().Set("X-Amz-Request-Id", "REQUEST7")
			http.Error(w, "<html>A page</html>", status)
		}).List(f.Context(), "")
		text := fmt.Sprint(err)
		if fault.KindOf(err) != fault.Environment || requests.Load() != wantRequests || strings.Contains(text, "page") ||
			!strings.Contains(text, fmt.Sprint(status)) || !strings.Contains(text, "REQUEST7") {
			f.Errorf("status %d, after %d requests: %v", status, requests.Load(), err)
		}
	}
}

func wrongClock(f fixture) {
	_, err := f.open(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		miniotest.Refuse(w, r, http.StatusForbidden, "RequestTimeTooSkewed")
	}).List(f.Context(), "")
	f.wantCode(err, "clock_skew")
	_, err = f.open(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
		w.WriteHeader(http.StatusForbidden)
	}).Stat(f.Context(), "key")
	f.wantCode(err, "clock_skew")
}
