package retry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// answers is a transport that plays responses in turn, and the last one for ever.
type answers struct {
	responses []http.Response
	times     []time.Time
}

func (a *answers) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := a.responses[min(len(a.times), len(a.responses)-1)]
	a.times, resp.Request = append(a.times, time.Now()), req
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	return &resp, nil
}

func status(code int, header ...string) http.Response {
	resp := http.Response{StatusCode: code, Header: http.Header{}}
	for pair := range slices.Chunk(header, 2) {
		resp.Header.Set(pair[0], pair[1])
	}
	return resp
}

// send posts body under p, as a caller of the package would, and returns the answer's body.
func send(ctx context.Context, p Policy, base http.RoundTripper, url string, body func() io.Reader) (answer []byte, err error) {
	client := &http.Client{Transport: p.Transport(base)}
	err = p.Do(ctx, func() error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/path?signature=hush-hush", body())
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err = io.ReadAll(resp.Body)
		return err
	})
	return answer, err
}

func noBody() io.Reader { return nil }

func TestWhichStatusesAreRetried(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for code := 200; code < 600; code++ {
			server := &answers{responses: []http.Response{status(code)}}
			_, err := send(t.Context(), Default(), server, "http://hub.test", noBody)
			want := 1
			if slices.Contains([]int{408, 429, 500, 502, 503, 504}, code) {
				want = 6
			}
			if len(server.times) != want || want == 6 && (err == nil || Transient(err) || strings.Contains(err.Error(), "hush")) {
				t.Errorf("%d: %d attempts, want %d: %v", code, len(server.times), want, err)
			}
		}
	})
}

func TestBackoffGrowsWithJitter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server, notices := &answers{responses: []http.Response{status(503, "X-Amzn-Trace-Id", "trace-7")}}, 0
		policy := Default()
		policy.Notify = func(error, time.Duration) { notices++ }
		_, err := send(t.Context(), policy, server, "http://hub.test", noBody)
		const want = "POST http://hub.test/path: 503 Service Unavailable (request id trace-7); gave up after attempt 6"
		if err == nil || err.Error() != want || fault.CodeOf(err) != "service_unavailable" || notices != 5 {
			t.Errorf("%v, after %d notices", err, notices)
		}
		for i, seconds := range []time.Duration{1, 2, 4, 8, 8} {
			middle := seconds * time.Second
			if wait := server.times[i+1].Sub(server.times[i]); wait < middle/2 || wait > middle*3/2 || wait == middle {
				t.Errorf("pause %d is %v", i, wait)
			}
		}
	})
}

func TestTheServerSetsThePause(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		header []string
		want   time.Duration // -1: no second attempt
	}{
		{[]string{"Retry-After", "20"}, 20 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 00:01:00 GMT"}, time.Minute}, // the bubble's clock starts that midnight
		{[]string{"Retry-After", "soon"}, 0},
		{[]string{"RateLimit", `"api";r=0;t=55`, "Retry-After", "3"}, 55 * time.Second},
		{[]string{"RateLimit", `"api";r=10;t=55`}, 0},
		{[]string{"Retry-After", "360"}, maxAskedWait},
		{[]string{"Retry-After", "361"}, -1},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &answers{responses: []http.Response{status(429, c.header...), status(200)}}
			_, err := send(t.Context(), Default(), server, "http://hub.test", noBody)
			waited := time.Since(server.times[0])
			if c.want < 0 && (fault.CodeOf(err) != "rate_limited" || waited != 0) || c.want >= 0 && (err != nil || waited <= c.want || waited > c.want+2*time.Second) {
				t.Errorf("%v: waited %v: %v", c.header, waited, err)
			}
		})
	}
}

func TestCancellingEndsAPause(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		server := &answers{responses: []http.Response{status(429, "Retry-After", "100")}}
		if _, err := send(ctx, Default(), server, "http://hub.test", noBody); !errors.Is(err, context.DeadlineExceeded) || time.Since(server.times[0]) != time.Second {
			t.Error(err)
		}
	})
}

var quick = Policy{Retries: 3, Delay: time.Millisecond, Stall: time.Minute}

func TestEachAttemptSendsTheWholeBody(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch attempts.Add(1) {
		case 1:
			http.Error(w, "<html>down</html>", http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			w.Header().Set("Content-Length", "100")
			fallthrough
		default:
			_, _ = w.Write(body)
		}
	}))
	defer server.Close()
	answer, err := send(t.Context(), quick, nil, server.URL, func() io.Reader { return strings.NewReader("payload") })
	if err != nil || string(answer) != "payload" || attempts.Load() != 4 {
		t.Errorf("%q after %d attempts: %v", answer, attempts.Load(), err)
	}
}

func TestStalls(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sent     int
		answered string
	}{"stops reading": {sent: 32 << 20}, "never answers": {}, "stops writing": {answered: "half"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			over := make(chan struct{})
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if c.answered != "" {
					fmt.Fprint(w, c.answered)
					w.(http.Flusher).Flush()
				}
				<-over
			}))
			defer server.Close()
			defer close(over)
			policy := Policy{Retries: 1, Delay: time.Millisecond, Stall: 100 * time.Millisecond}
			_, err := send(t.Context(), policy, nil, server.URL, func() io.Reader { return bytes.NewReader(make([]byte, c.sent)) })
			if fault.CodeOf(err) != "stalled" || !strings.Contains(err.Error(), "attempt 2") {
				t.Error(err)
			}
		})
	}
}

// trickle is a transport that moves a byte every 50 s in either direction.
type trickle struct{}

func (trickle) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(slow{req.Context(), req.Body})
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(slow{req.Context(), bytes.NewReader(body)})}, err
}

type slow struct {
	ctx context.Context
	io.Reader
}

func (s slow) Read(p []byte) (int, error) {
	if time.Sleep(50 * time.Second); s.ctx.Err() != nil {
		return 0, s.ctx.Err()
	}
	return s.Reader.Read(p[:1])
}

func TestSlowProgressIsNoStall(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// The source is slow too, which is not the server's fault.
		source := func() io.Reader { return slow{t.Context(), strings.NewReader("patience")} }
		if answer, err := send(t.Context(), Default(), trickle{}, "http://hub.test", source); err != nil || string(answer) != "patience" {
			t.Errorf("%q, %v", answer, err)
		}
		if _, err := send(WithStall(t.Context(), 49*time.Second), Default(), trickle{}, "http://hub.test", source); fault.CodeOf(err) != "stalled" {
			t.Error(err)
		}
	})
}

// bufferingProxy takes a body at once, and answers when a link of 40 kB/s would have carried it.
type bufferingProxy struct{ attempts *int }

func (p bufferingProxy) RoundTrip(req *http.Request) (*http.Response, error) {
	*p.attempts++
	size, _ := io.Copy(io.Discard, req.Body)
	if err := Sleep(req.Context(), time.Duration(size)*time.Second/40_000); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestABufferedUploadGetsTimeToArrive(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for size, want := range map[int]int{6_300_000: 1, 16 << 20: 2} {
			attempts := 0
			_, err := send(t.Context(), Default(), bufferingProxy{&attempts}, "http://hub.test", func() io.Reader { return bytes.NewReader(make([]byte, size)) })
			if err != nil || attempts != want {
				t.Errorf("%d bytes took %d attempts: %v", size, attempts, err)
			}
		}
	})
}

func TestLastingFailuresAreNotRetried(t *testing.T) {
	t.Parallel()
	policy := quick
	policy.Notify = func(err error, _ time.Duration) { t.Errorf("retried: %v", err) }
	drain := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	untrusted, plain := httptest.NewUnstartedServer(drain), httptest.NewServer(drain)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	defer plain.Close()
	if _, err := send(t.Context(), policy, nil, untrusted.URL, noBody); fault.CodeOf(err) != "tls" || strings.Contains(err.Error(), "hush") {
		t.Error(err)
	}
	disk := errors.New("the disk failed")
	if _, err := send(t.Context(), policy, nil, plain.URL, func() io.Reader { return iotest.ErrReader(disk) }); !errors.Is(err, disk) {
		t.Error(err)
	}
}

func TestResume(t *testing.T) {
	t.Parallel()
	const text = "each connection gives three bytes, and only failures in a row count"
	for _, deadFrom := range []int64{1000, 9} {
		r, err := quick.Resume(t.Context(), func(offset int64) (io.ReadCloser, error) {
			rest, cut := text[offset:], Again(errors.New("cut"))
			if offset >= deadFrom {
				return nil, cut
			} else if len(rest) <= 3 {
				return io.NopCloser(strings.NewReader(rest)), nil
			}
			return io.NopCloser(iotest.DataErrReader(io.MultiReader(strings.NewReader(rest[:3]), iotest.ErrReader(cut)))), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(r)
		if want := text[:min(len(text), int(deadFrom))]; string(got) != want || (err == nil) != (want == text) || r.Close() != nil {
			t.Errorf("%q, %v", got, err)
		}
	}
}

func describe(ctx context.Context, body string, header ...string) string {
	resp := status(400, header...)
	resp.Body = io.NopCloser(strings.NewReader(body))
	resp.Request = httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	resp.Request.Header.Set("Authorization", "Bearer hf_the_token")
	return Describe(&resp)
}

func TestDescribe(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		`<html><Message>page</Message></html>`:         "",
		`{"error":"one"}`:                              ": one",
		`{"error":["a","b"]}`:                          ": a; b",
		`{"errors":[{"message":"c"}]}`:                 ": c",
		`{"failed":[{"error":"d"}]}`:                   ": d",
		`<Error><Message>slow down</Message></Error>`:  ": slow down",
		`{"error":"\u001b[2J"}`:                        `: "\x1b[2J"`,
		`{"error":"see https://cdn.test/f?sig=1 now"}`: ": see https://cdn.test/f now",
	} {
		if got := describe(t.Context(), body); got != "400 Bad Request"+want {
			t.Errorf("%s: %s", body, got)
		}
	}
	got := describe(WithSecrets(t.Context(), []string{"a-job-secret"}), `{"error":"ignored"}`,
		"X-Error-Message", "bad hf_the_token and a-job-secret", "X-Request-Id", "first", "X-Amz-Cf-Id", "second")
	if strings.Contains(got, "hf_the") || strings.Contains(got, "a-job") || !strings.Contains(got, ": bad ") || !strings.HasSuffix(got, "(request id first)") {
		t.Error(got)
	}
}

func FuzzDescribe(f *testing.F) {
	f.Add(`{"error":"hf_the_token\n"}`, "id")
	f.Add(`<Error><Message>x</Message></Error>`, "\x00")
	f.Fuzz(func(t *testing.T, body, id string) {
		got := describe(t.Context(), body, "X-Request-Id", id)
		leaked := strings.Contains(got, "hf_the_token") && !strings.Contains(id, "hf_the_token")
		if leaked || len(got) > 25*maxMessageChars || strings.ContainsFunc(got, unicode.IsControl) {
			t.Errorf("%q", got)
		}
	})
}

func TestFromEnv(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"OTHER=1": "5 1s 1m0s", "HFPIPE_RETRIES=0": "0 1s 1m0s", "HFPIPE_RETRIES=100": "100 1s 1m0s", "HFPIPE_RETRY_DELAY=5ms": "5 5ms 1m0s",
		"HFPIPE_STALL_TIMEOUT=1h": "5 1s 1h0m0s", "HFPIPE_STALL_TIMEOUT=1h1ns": "", "HFPIPE_STALL_TIMEOUT=0": "",
		"HFPIPE_RETRIES=101": "", "HFPIPE_RETRIES=-1": "", "HFPIPE_RETRY_DELAY=5": "",
	} {
		name, value, _ := strings.Cut(setting, "=")
		p, err := FromEnv(func(asked string) string { return map[string]string{name: value}[asked] })
		if got := fmt.Sprint(p.Retries, p.Delay, p.Stall); want == "" && fault.KindOf(err) != fault.Misuse || want != "" && (err != nil || got != want) {
			t.Errorf("%s: %s, %v", setting, got, err)
		}
	}
}
