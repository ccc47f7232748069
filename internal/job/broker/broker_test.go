package broker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	key   = "real-key-0123456789"
	hello = `{"messages":[]}`
	chat  = "/chat/completions"
)

// start opens a lease on an upstream that demands the key.
func start(t *testing.T, o Options, upstream http.HandlerFunc) *Lease {
	t.Helper()
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key || !strings.HasPrefix(r.URL.Path, "/v1/") {
			t.Errorf("the upstream got %s with %q", r.URL, r.Header.Get("Authorization"))
		}
		upstream(w, r)
	}))
	t.Cleanup(server.Close)
	o.Upstream, o.Key, o.Model = server.URL+"/v1/", key, "pinned"
	l, err := Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func send(method, url, token string, body io.Reader) (*http.Response, error) {
	request, _ := http.NewRequest(method, url, body)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("X-Hf-Bill-To", "someone")
	return http.DefaultTransport.RoundTrip(request)
}

type reply struct {
	status int
	body   string
	err    error
}

func ask(method, url, token string, body io.Reader) reply {
	response, err := send(method, url, token, body)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(data), err}
}

func post(l *Lease, body string) reply {
	return ask(http.MethodPost, l.BaseURL()+chat, l.Token(), strings.NewReader(body))
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = io.WriteString(w, r.URL.RequestURI()+" "+r.Header.Get("X-Hf-Bill-To")+string(body))
}

func TestRouting(t *testing.T) {
	l := start(t, Options{}, echo)
	base := l.BaseURL()
	for _, c := range []struct {
		method, url, token, body string
		status                   int
		answer                   string
	}{
		{"POST", base + chat + "?x=1", l.token, hello, 200, `/v1/chat/completions {"messages":[],"model":"pinned"}`},
		{"POST", base + "/responses", l.token, `{"input":"hi"}`, 200, `/v1/responses {"input":"hi","model":"pinned"}`},
		{"POST", base + chat, l.token, `{"messages":"hi"}`, 400, "no messages array"},
		{"POST", base + "/responses", l.token, hello, 400, "no input"},
		{"POST", base + chat, l.token, `{"messages":[]} {}`, 400, "not a JSON object"},
		{"POST", base + chat, key, hello, 404, ""},
		{"POST", base + chat, "", hello, 404, ""},
		{"GET", base, l.token + "x", "", 404, ""},
		{"POST", strings.Replace(base, l.route, l.route[1:], 1) + chat, l.token, hello, 404, ""},
		{"POST", base + "/files", l.token, hello, 404, ""},
		{"POST", l.RootURL() + chat, l.token, hello, 404, ""},
		{"POST", base + "/embeddings", l.token, `{"input":["a"]}`, 200, `/v1/embeddings {"input":["a"],"model":"pinned"}`},
		{"POST", base + "/completions", l.token, `{"prompt":"a"}`, 200, `/v1/completions {"model":"pinned","prompt":"a"}`},
		{"POST", base + "/messages", l.token, hello, 200, `/v1/messages {"messages":[],"model":"pinned"}`},
		{"GET", base + "/models", l.token, "", 200, `"object":"list"`},
		{"DELETE", base + chat, l.token, "", 405, ""},
		{"GET", base + "/models", l.token, "", 200, `"limits":{"max_request_bytes":33554432,"max_requests":1000,"max_response_bytes":67108864}`},
		{"GET", base, l.token, "", 200, `"requests":8`},
	} {
		if got := ask(c.method, c.url, c.token, strings.NewReader(c.body)); got.status != c.status || !strings.Contains(got.body, c.answer) {
			t.Errorf("%s %s: %+v", c.method, c.url, got)
		}
	}
	if err := clitest.Conforms("broker-lease", []byte(ask("GET", base, l.token, nil).body)); err != nil {
		t.Error(err)
	}
	if !strings.HasPrefix(base, "http://127.0.0.1:") || len(l.token) != 43 || len(l.route) != 24 {
		t.Errorf("%s with %s", base, l.token)
	}
}

func TestPin(t *testing.T) {
	high := Options{Model: "m", ReasoningEffort: "high", Parameters: map[string]json.RawMessage{"temperature": []byte("0")}}
	for _, c := range []struct {
		o          Options
		api        api
		body, want string
	}{
		{Options{Model: "m"}, chatCompletions,
			`{"model":"a","Model":"b","mod\u0065l":"c","provider":{},"models":[],"reasoning_effort":"max","reasoning":{"effort":"max"},"messages":[ 1.0 ],"seed":12345678901234567890}`,
			`{"messages":[ 1.0 ],"model":"m","seed":12345678901234567890}`},
		{high, chatCompletions, `{"messages":[],"Temperature":2}`, `{"messages":[],"model":"m","reasoning_effort":"high","temperature":0}`},
		{high, responses, `{"input":[],"reasoning":{"effort":"low","summary":"auto"}}`, `{"input":[],"model":"m","reasoning":{"effort":"high","summary":"auto"},"temperature":0}`},
		{high, embeddings, `{"input":"a"}`, `{"input":"a","model":"m"}`},
		{Options{Model: "m", ModelOnly: true}, chatCompletions, `{"messages":[],"models":[],"provider":{},"reasoning_effort":"low"}`,
			`{"messages":[],"model":"m","provider":{},"reasoning_effort":"low"}`},
		{high, responses, `{"input":[],"reasoning":7}`, `{"input":[],"model":"m","reasoning":{"effort":"high"},"temperature":0}`},
	} {
		if got, _, err := c.o.pin(c.api, []byte(c.body)); string(got) != c.want {
			t.Errorf("%s became %s, %v", c.body, got, err)
		}
	}
}

// The members are those that encoding/json finds. JSON is relayed as JSON that names the pinned model,
// what is no JSON never becomes JSON that names another, and pinning again changes nothing.
func FuzzPin(f *testing.F) {
	f.Add(`{"messages":[],"MODEL":"x","reasoning":{"Effort":1,"a":2}}`)
	f.Add(` { "messages" : [{"a":"\\"},"\",\"model\":"] , "" : {} } `)
	o := Options{Model: "m"}
	f.Fuzz(func(t *testing.T, body string) {
		var want object
		valid := json.Unmarshal([]byte(body), &want) == nil
		if got := split([]byte(body)); valid && !reflect.DeepEqual(got, want) {
			t.Fatalf("split gives %q, want %q", got, want)
		}
		pinned, _, err := o.pin(chatCompletions, []byte(body))
		if err != nil {
			return
		}
		var read struct{ Model, Provider any }
		again, _, _ := o.pin(chatCompletions, pinned)
		if err := json.Unmarshal(pinned, &read); (valid || err == nil) && read.Model != "m" || read.Provider != nil || string(again) != string(pinned) {
			t.Fatalf("%s, then %s: %v", pinned, again, err)
		}
	})
}

func TestTheRequestLimitIsExactUnderConcurrency(t *testing.T) {
	var relayed, refused atomic.Int64
	l := start(t, Options{}, func(http.ResponseWriter, *http.Request) { relayed.Add(1) })
	post(l, "a failed one counts")
	var callers sync.WaitGroup
	for range 25 {
		callers.Go(func() {
			for range 42 {
				if post(l, hello).status == http.StatusTooManyRequests {
					refused.Add(1)
				}
			}
		})
	}
	if callers.Wait(); relayed.Load() != 999 || refused.Load() != 51 || l.Usage() != (Usage{Requests: 1000, Refused: 51, Uncounted: 999}) {
		t.Errorf("%d relayed, %d refused, %+v", relayed.Load(), refused.Load(), l.Usage())
	}
}

func TestTheLimitOnARequest(t *testing.T) {
	l := start(t, Options{}, func(http.ResponseWriter, *http.Request) {})
	for size, want := range map[int]int{MaxRequestBytes: 200, MaxRequestBytes + 1: 413} {
		body := hello + strings.Repeat(" ", size-len(hello))
		chunked := ask("POST", l.BaseURL()+chat, l.token, io.MultiReader(strings.NewReader(body)))
		if sized := post(l, body); sized.status != want || chunked.status != want {
			t.Errorf("%d bytes: %+v, and without a length %+v", size, sized, chunked)
		}
	}
}

func TestTheLimitOnAnAnswer(t *testing.T) {
	const limit = 5 << 20
	var size atomic.Int64
	l := start(t, Options{MaxResponseBytes: limit}, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size.Load())) })
	for _, n := range []int64{limit, limit + 1} {
		size.Store(n)
		if got := post(l, hello); len(got.body) != limit || (got.err != nil) != (n > limit) {
			t.Errorf("of %d bytes %d came, with %v", n, len(got.body), got.err)
		}
	}
	if l.Usage().CutResponses != 1 {
		t.Errorf("%+v", l.Usage())
	}
}

// stream opens a call to an upstream that sends one event and then does as it is told, and returns once that event has come.
func stream(t *testing.T, then http.HandlerFunc) (*Lease, io.Reader) {
	l := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: 1\n")
		_ = http.NewResponseController(w).Flush()
		then(w, r)
	})
	response, err := send("POST", l.BaseURL()+chat, l.token, strings.NewReader(hello))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	events := bufio.NewReader(response.Body)
	if first, err := events.ReadString('\n'); first != "data: 1\n" || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("%q, %v", first, err)
	}
	return l, events
}

func TestAStreamIsNotBufferedAndNeverHoldsTheKey(t *testing.T) {
	seen := make(chan struct{})
	_, events := stream(t, func(w http.ResponseWriter, _ *http.Request) {
		<-seen
		for _, c := range "data: " + key + "\n" {
			_, _ = io.WriteString(w, string(c))
			_ = http.NewResponseController(w).Flush()
		}
	})
	close(seen)
	if rest, err := io.ReadAll(events); string(rest) != "data: [redacted]\n" || err != nil {
		t.Errorf("%q, %v", rest, err)
	}
}

func TestABrokenStreamHasNoCleanEnd(t *testing.T) {
	_, events := stream(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if _, err := io.ReadAll(events); err == nil {
		t.Error("a part passed for the whole")
	}
}

func TestTheEndOfALeaseAbortsItsCalls(t *testing.T) {
	aborted := make(chan struct{})
	l, events := stream(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done(); close(aborted) })
	l.Close()
	<-aborted
	if _, err := io.ReadAll(events); err == nil {
		t.Error("the call ended cleanly")
	}
}

func TestALeaseExpires(t *testing.T) {
	l := start(t, Options{TTL: 50 * time.Millisecond}, func(http.ResponseWriter, *http.Request) { t.Error("an expired lease called the upstream") })
	select {
	case <-l.Ended():
	case <-time.After(time.Minute):
		t.Fatal("the lease outlived its TTL")
	}
	if got := post(l, hello); got.err == nil {
		t.Errorf("an expired lease answered: %+v", got)
	}
}

func TestUpstreamFailuresKeepTheirStatus(t *testing.T) {
	var status, warnings atomic.Int64
	l := start(t, Options{Warn: func(*fault.Error) { warnings.Add(1) }}, func(w http.ResponseWriter, _ *http.Request) {
		if status.Load() == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/v1/elsewhere")
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(int(status.Load()))
		_, _ = io.WriteString(w, `{"error":"too long for `+key+`","key":"messages"}`)
	})
	if first, second := post(l, hello), post(l, hello); first.err == nil || second.err == nil || warnings.Load() != 1 {
		t.Errorf("a dropped connection gave %+v and %d warnings", first, warnings.Load())
	}
	const masked = `{"error":"too long for [redacted]","key":"messages"}`
	for code, want := range map[int]reply{
		307: {status: 502, body: "answered 307"}, 400: {status: 400, body: masked}, 401: {status: 401, body: `answered 401"`},
		402: {status: 402, body: masked}, 403: {status: 403, body: `answered 403"`}, 429: {status: 429, body: masked}, 500: {status: 500, body: masked},
	} {
		status.Store(int64(code))
		response, err := send("POST", l.BaseURL()+chat, l.token, strings.NewReader(hello))
		clitest.Must(t, err)
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if h := response.Header; response.StatusCode != want.status || !strings.Contains(string(body), want.body) ||
			h.Get("X-Upstream-Status") != strconv.Itoa(code) || h.Get("Retry-After") != "7" {
			t.Errorf("%d: %d %s %v", code, response.StatusCode, body, h)
		}
	}
	if u := l.Usage(); u.UpstreamFailures != 9 || u.Denied != 3 {
		t.Errorf("%+v", u)
	}
}

func TestAWakingServerUsesUpNoAttempt(t *testing.T) {
	var calls atomic.Int64
	l := start(t, Options{WakeTime: time.Hour}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{503, 502, 200, 500}[calls.Add(1)-1])
	})
	if got := []int{post(l, hello).status, post(l, hello).status}; !slices.Equal(got, []int{200, 500}) {
		t.Errorf("%v after %d calls", got, calls.Load())
	}
}

func TestTheKeyGoesWhereTheClientPutItsToken(t *testing.T) {
	l := &Lease{options: Options{Key: key, BillTo: "acme"}}
	got := l.upstreamHeader(http.Header{"X-Api-Key": {"token"}, "Anthropic-Version": {"v"}, "X-Hf-Bill-To": {"other"}, "Openai-Project": {"p"}})
	if got.Get("X-Api-Key") != key || got.Get("Anthropic-Version") != "v" || got.Get("X-Hf-Bill-To") != "acme" || got.Get("Authorization")+got.Get("Openai-Project") != "" {
		t.Errorf("%v", got)
	}
	l.options.Key = ""
	if got := l.upstreamHeader(http.Header{"Authorization": {"Bearer token"}}); got.Get("Authorization") != "" {
		t.Errorf("without a key: %v", got)
	}
}

func TestOnlyATransientFailureIsTriedAgain(t *testing.T) {
	var calls atomic.Int64
	l := start(t, Options{MaxAttempts: 2}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{429, 200, 400, 503, 503}[calls.Add(1)-1])
	})
	if got := []int{post(l, hello).status, post(l, hello).status, post(l, hello).status}; !slices.Equal(got, []int{200, 400, 503}) || calls.Load() != 5 {
		t.Errorf("%v after %d calls", got, calls.Load())
	}
}

func TestAnUpstreamThatNeverAnswers(t *testing.T) {
	l := start(t, Options{Timeout: time.Millisecond}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	before := time.Now()
	if got := post(l, hello); got.status != 504 || !strings.Contains(got.body, "timeout") {
		t.Errorf("%+v", got)
	}
	if now := time.Now(); !l.Unanswered(before, now) || l.Unanswered(now, now.Add(time.Hour)) || l.Unanswered(time.Time{}, before) {
		t.Error("the call is not remembered at its time alone")
	}
}

func TestPace(t *testing.T) {
	const interval = 5 * time.Millisecond
	var open atomic.Int64
	l := start(t, Options{MaxConcurrent: 2, MinInterval: interval}, func(http.ResponseWriter, *http.Request) {
		if open.Add(1) > 2 {
			t.Error("a third call was let through")
		}
		time.Sleep(3 * interval)
		open.Add(-1)
	})
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() { post(l, hello) })
	}
	callers.Wait()

	p := newPace(0, time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), interval)
	defer cancel()
	if first, second := p.turn(t.Context()), p.turn(ctx); first != nil || !errors.Is(second, context.DeadlineExceeded) {
		t.Errorf("the first call: %v; the second: %v", first, second)
	}
}

func TestOptions(t *testing.T) {
	for problem, change := range map[string]func(*Options){
		"":                  func(o *Options) { o.Trials, o.MaxRequests, o.TTL = 2, 2000, MaxTTL },
		"on requests":       func(o *Options) { o.MaxRequests = MaxRequests + 1 },
		"on request bytes":  func(o *Options) { o.MaxRequestBytes = MaxRequestBytes + 1 },
		"on response bytes": func(o *Options) { o.MaxResponseBytes = -1 },
		"is 1073741825":     func(o *Options) { o.MaxResponseBytes = MaxResponseBytes + 1 },
		"would last":        func(o *Options) { o.TTL = MaxTTL + 1 },
		"one line":          func(o *Options) { o.Key = "a\nb" },
		"in the clear":      func(o *Options) { o.Upstream = "http://llm.example/v1" },
		"no user":           func(o *Options) { o.Upstream = "https://" + key + "@llm.example/v1" },
		"not an http":       func(o *Options) { o.Upstream = key },
	} {
		o := Options{Upstream: "https://llm.example/v1", Key: key, Model: "m"}
		change(&o)
		_, err := o.settle()
		if (err == nil) != (problem == "") || err != nil && (fault.KindOf(err) != fault.Misuse || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), key)) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
}

func TestAttemptsAreCapped(t *testing.T) {
	for asked, want := range map[int]int{0: 1, 10: 10, 11: 10} {
		o := Options{Upstream: "https://llm.example/v1", Key: key, Model: "m", MaxAttempts: asked}
		if _, err := o.settle(); err != nil || o.MaxAttempts != want {
			t.Errorf("%d became %d: %v", asked, o.MaxAttempts, err)
		}
	}
}

func TestAShortKeyIsNotLookedForInOtherValues(t *testing.T) {
	l := start(t, Options{}, echo)
	for key, want := range map[string]int{"7-chars": 1, "eight-ch": 2} {
		l.options.Key = key
		if _, dropped := l.Environ([]string{"A=" + key, "B=Bearer " + key}, false); len(dropped) != want {
			t.Errorf("for %s it dropped %v", key, dropped)
		}
	}
}

func TestTheLimitsOnAnUpstreamsWords(t *testing.T) {
	var size atomic.Int64
	l := start(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, strings.Repeat(".", int(size.Load())))
	})
	for n, want := range map[int]string{maxErrorBytes: strings.Repeat(".", maxErrorBytes), maxErrorBytes + 1: `answered 400"`} {
		size.Store(int64(n))
		if got := post(l, hello); !strings.Contains(got.body, want) {
			t.Errorf("%d bytes: %s", n, got.body)
		}
	}
}

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "broker-lease", "Status of a broker's lease", Status{})
}
