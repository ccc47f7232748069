package s3store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxMessageChars = 400
	refusedCode     = "s3_refused"
	deniedCode      = "access_denied"

	// maxClockSkew is how far the time in a signature may be from the server's.
	maxClockSkew = 15 * time.Minute
	clockHint    = "set this machine's clock: S3 refuses a request whose time is over 15 minutes from its own"
)

var (
	errNoBucket = fmt.Errorf("%w: the bucket does not exist", objects.ErrNotFound)
	errPastEnd  = errors.New("the object ends before the range that was asked for")
)

// reportingTransport carries a failure around minio-go, which would reword some and pause after others.
type reportingTransport struct{ next http.RoundTripper }

type failureKey struct{}

func (t reportingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK && req.URL.Query().Has("list-type") {
		resp, err = demandListing(resp)
	} else if err == nil && resp.StatusCode == http.StatusForbidden {
		resp, err = blameClock(resp)
	}
	if failure, ok := req.Context().Value(failureKey{}).(*atomic.Pointer[error]); ok && err != nil {
		failure.Store(&err)
		return nil, context.Canceled
	}
	return resp, err
}

// demandListing refuses an error document or a proxy's page. minio-go would read either as a listing of nothing,
// and so of no lock that keeps a bundle from collection.
func demandListing(resp *http.Response) (*http.Response, error) {
	const prologBytes = 512
	body := bufio.NewReader(resp.Body)
	if start, _ := body.Peek(prologBytes); !bytes.Contains(start, []byte("<ListBucketResult")) {
		resp.Body.Close()
		return nil, retry.Again(fault.Env(refusedCode, "%s: the answer is not a listing", retry.Label(resp.Request)))
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	return resp, nil
}

// blameClock explains a denial by the server's Date, since the answer to a HEAD request has no body to say so.
func blameClock(resp *http.Response) (*http.Response, error) {
	date, err := http.ParseTime(resp.Header.Get("Date"))
	if skew := time.Since(date).Abs(); err == nil && skew > maxClockSkew {
		resp.Body.Close()
		return nil, fault.Env("clock_skew", "%s: denied, and this machine's clock differs from the server's by %v", retry.Label(resp.Request), skew.Round(time.Minute)).
			WithHint(clockHint)
	}
	return resp, nil
}

// call repeats a call of the client until it succeeds or fails for good.
func (s *Store) call(ctx context.Context, key string, do func(context.Context) error) error {
	return s.retry.Do(ctx, func() error { return s.attempt(ctx, key, do) })
}

// attempt makes one call of the client, and turns its failure into a fault about key.
func (s *Store) attempt(ctx context.Context, key string, do func(context.Context) error) error {
	var failure atomic.Pointer[error]
	err := do(context.WithValue(ctx, failureKey{}, &failure))
	if err == nil {
		return nil
	}
	if cause := failure.Load(); cause != nil {
		return *cause
	}
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return s.explain(key, answer)
	}
	return err
}

func (s *Store) explain(key string, answer minio.ErrorResponse) error {
	refusal := fault.Env(refusedCode, "%s", describe(answer)).At(s.URI(key))
	switch answer.Code {
	case minio.NoSuchKey:
		return objects.NotFound(s.URI(key))
	case minio.NoSuchBucket:
		return fault.Reject("not_found", "%w", errNoBucket).At(s.URI(key))
	case "InvalidRange":
		return fault.Env("store_changed", "%w", errPastEnd).At(s.URI(key)).WithHint("run the command again")
	case minio.PreconditionFailed, minio.BucketAlreadyOwnedByYou, minio.BucketAlreadyExists:
		return objects.Exists(s.URI(key))
	case "ExpiredToken", "TokenRefreshRequired":
		s.credentials.Expire()
		return retry.Again(refusal)
	case "InternalError", "SlowDown", "RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "IncompleteBody":
		return retry.Again(refusal) // some of these come with status 200 or 400
	case "RequestTimeTooSkewed":
		refusal.Code = "clock_skew"
		return refusal.WithHint(clockHint)
	case "InvalidObjectState", "AccountProblem", "QuotaExceeded", "NotSignedUp": // 403, with keys that are fine
		return refusal
	case minio.AuthorizationHeaderMalformed, minio.InvalidRegion, "PermanentRedirect":
		return refusal.WithHint("set AWS_REGION to the bucket's region %s", fault.Quote(answer.Region))
	}
	if answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized {
		refusal.Code = deniedCode
		return refusal.WithHint("check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and that they may list, read and write this bucket")
	}
	return refusal
}

func describe(answer minio.ErrorResponse) string {
	text := "the server answered " + fault.Quote(redact.Head(answer.Code, maxMessageChars))
	// Without an S3 error document, the code is the status line and the message some web page.
	if answer.XMLName.Local != "" {
		text += ": " + fault.Quote(redact.Head(redact.Patterns(answer.Message), maxMessageChars))
	}
	if answer.RequestID != "" {
		text += " (request id " + fault.Quote(redact.Head(answer.RequestID, maxMessageChars)) + ")"
	}
	return text
}
