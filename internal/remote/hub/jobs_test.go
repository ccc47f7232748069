package hub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func served(t *testing.T) (*hubtest.Server, *Jobs) {
	server := hubtest.Start(t)
	jobs, err := New(Config{Endpoint: server.URL, Token: hubtest.Token, Retry: quick}).Jobs(hubtest.User)
	clitest.Must(t, err)
	return server, jobs
}

func shell(script, run string) JobSpec {
	return JobSpec{
		DockerImage: "debian", Command: []string{"sh", "-c", script}, Arguments: []string{}, Environment: map[string]string{},
		Flavor: "cpu-basic", TimeoutSeconds: 600, Labels: map[string]string{"run": run},
	}
}

func TestListInspectCancel(t *testing.T) {
	t.Parallel()
	server, jobs := served(t)
	server.PageSize = 2
	server.HoldJobs()
	for _, run := range []string{"a", "b", "a", "a", "ab", "a", "a"} {
		_, err := jobs.Create(t.Context(), shell("true", run))
		clitest.Must(t, err)
	}
	found, err := jobs.List(t.Context(), "run", "a")
	if err != nil || len(found) != 5 || found[0].Ended() || time.Since(found[0].CreatedAt).Abs() > time.Hour {
		t.Fatalf("%+v, %v", found, err)
	}
	for _, id := range []string{found[0].ID, found[0].ID, "unknown/../id"} {
		clitest.Must(t, jobs.Cancel(t.Context(), id))
	}
	if job, err := jobs.Inspect(t.Context(), found[0].ID); err != nil || job.Status.Stage != StageCanceled {
		t.Errorf("%+v, %v", job, err)
	}
	jobs.client.config.Token = hubtest.ReadToken
	if err := jobs.Cancel(t.Context(), found[1].ID); fault.CodeOf(err) != "hub_forbidden" {
		t.Errorf("a cancel that was refused: %v", err)
	}
}

func TestAListIsCheckedAgain(t *testing.T) {
	t.Parallel()
	_, jobs := scripted(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"id":"1","labels":{"run":"a"},"secrets":["K"]},{"id":"2","labels":{"run":"b"},"secrets":{"K":""}},{"id":"1","labels":{"run":"a"}},{"id":"3"}]`)
	})
	if found, err := jobs.List(t.Context(), "run", "a"); err != nil || len(found) != 1 {
		t.Errorf("%+v, %v", found, err)
	}
}

func TestCreationIsSentOnceAndItsSecretsAreNotEchoed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{200, 400, 429, 500} {
		requests := 0
		_, jobs := scripted(func(w http.ResponseWriter, r *http.Request) {
			requests++
			body, _ := io.ReadAll(r.Body)
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": "you sent " + string(body)})
		})
		_, err := jobs.Create(t.Context(), JobSpec{Secrets: map[string]string{"KEY": "hush<hush>hush"}})
		if err == nil || requests != 1 || retry.Transient(err) == (status == 400) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%d: %d requests: %v", status, requests, err)
		}
	}
}

type writerFunc func(p []byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func event(line string) string {
	data, _ := json.Marshal(map[string]string{"data": line})
	return "data: " + string(data) + "\n\n"
}

func TestFollowingRepeatsAndLosesNoLine(t *testing.T) {
	t.Parallel()
	whole := event("===== Job started at noon =====") + event("same") + event("same") + ": keep-alive\n\n" + event("") + event("last")
	// Each connection replays the log and ends one byte later than the one before.
	connections := 0
	_, jobs := scripted(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/logs"):
			fmt.Fprintf(w, `{"id":"1","status":{"stage":%q}}`, map[bool]string{false: "UPDATING", true: StageError}[connections >= len(whole)-10])
		case connections >= len(whole)-10:
			fmt.Fprint(w, whole)
		case connections%5 == 0:
			w.WriteHeader(http.StatusBadGateway)
			connections++
		default:
			fmt.Fprint(w, whole[:connections])
			connections++
		}
	})
	jobs.client.config.Retry.Delay = time.Microsecond
	var log bytes.Buffer
	if err := jobs.Logs(t.Context(), "1", true, &log); err != nil || log.String() != "same\nsame\n\nlast\n" {
		t.Errorf("%q, %v", &log, err)
	}
}

func TestLogsOfARunningJob(t *testing.T) {
	t.Parallel()
	server, jobs := served(t)
	server.KeepAlive = 20 * time.Millisecond
	jobs.client.config.Retry.Stall = quietShare * time.Second
	job, err := jobs.Create(t.Context(), shell(`trap 'echo bye; exit' TERM; echo hello; while :; do sleep 0.05; done`, "a"))
	clitest.Must(t, err)
	var followed, present bytes.Buffer
	clitest.Must(t, jobs.Logs(t.Context(), job.ID, true, writerFunc(func(p []byte) {
		if followed.Write(p); string(p) == "hello\n" {
			clitest.Must(t, jobs.Logs(t.Context(), job.ID, false, &present))
			clitest.Must(t, jobs.Cancel(t.Context(), job.ID))
		}
	})))
	if followed.String() != "hello\nbye\n" || present.String() != "hello\n" {
		t.Errorf("followed %q, and without following %q", &followed, &present)
	}
}

// pipeTransport answers an inspection with a Job that ends at the second look, and a log request with a stream that never ends.
type pipeTransport struct {
	stream string
	looks  atomic.Int32
}

func (p *pipeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	r, w := io.Pipe()
	go func() {
		if !strings.HasSuffix(req.URL.Path, "/logs") {
			fmt.Fprintf(w, `{"id":"1","status":{"stage":%q}}`, map[bool]string{false: "SCHEDULING", true: StageError}[p.looks.Add(1) > 1])
			w.Close()
			return
		}
		fmt.Fprint(w, p.stream)
		<-req.Context().Done()
		w.CloseWithError(req.Context().Err())
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: r, Request: req, Header: http.Header{"Date": {"Sat, 01 Jan 2000 00:00:00 GMT"}}}, nil
}

func TestAStreamThatNeverEnds(t *testing.T) {
	t.Parallel()
	const timed = `data: {"data":"past","timestamp":"2000-01-01T00:00:00.900Z"}` + "\n" + `data: {"data":"future","timestamp":"2000-01-01T00:00:02Z"}` + "\n"
	for _, c := range []struct {
		stream, want string
		follow       bool
	}{{"", "", true}, {": keep-alive\n\n", "", true}, {event("one"), "one\n", false}, {timed, "past\n", false}} {
		synctest.Test(t, func(t *testing.T) {
			_, jobs := scripted(nil)
			jobs.client.transport = quick.Transport(&pipeTransport{stream: c.stream})
			var log bytes.Buffer
			if err := jobs.Logs(t.Context(), "1", c.follow, &log); err != nil || log.String() != c.want {
				t.Errorf("%q: %q, %v", c.stream, &log, err)
			}
		})
	}
}

func TestLogLineLimit(t *testing.T) {
	t.Parallel()
	_, jobs := scripted(nil)
	for extra, code := range []string{"", "hub_answer"} {
		stream := event(strings.Repeat("x", maxLogEventBytes+extra-len(event(""))+1))
		log := &logCopy{jobs: jobs, w: io.Discard}
		if err := log.copy(strings.NewReader(stream), time.Time{}, nil); fault.CodeOf(err) != code || log.seen != 1-extra {
			t.Errorf("%d over the limit: %v", extra, err)
		}
	}
}

// FuzzLogStream cuts a stream anywhere and replays it: the result is that of reading it once.
func FuzzLogStream(f *testing.F) {
	f.Add(event("a")+": keep-alive\r\n\r\n"+event("b"), uint(12))
	f.Fuzz(func(t *testing.T, stream string, cut uint) {
		copied := func(connections ...string) string {
			var out bytes.Buffer
			log := &logCopy{w: &out}
			for _, text := range connections {
				clitest.Must(t, log.copy(strings.NewReader(text), time.Time{}, func(time.Duration) bool { return true }))
			}
			return out.String()
		}
		first := stream[:cut%uint(len(stream)+1)]
		if strings.HasSuffix(strings.TrimSpace(first), "}") && !strings.HasSuffix(first, "\n") {
			t.Skip("the cut may turn a malformed line into an event")
		}
		if once, twice := copied(stream), copied(first, stream, stream); once != twice {
			t.Errorf("%q, but %q after reconnects", once, twice)
		}
	})
}

func TestCost(t *testing.T) {
	t.Parallel()
	_, jobs := served(t)
	flavor, err := jobs.client.Flavor(t.Context(), "cpu-basic")
	clitest.Must(t, err)
	for seconds, want := range map[int]int64{1: 167, 60: 167, 61: 334, 9000: 25050} {
		if got, err := flavor.MicroUSD(seconds); err != nil || got != want {
			t.Errorf("%d s: %d, %v", seconds, got, err)
		}
	}
	for _, priceless := range []Flavor{{UnitLabel: "minute"}, {UnitLabel: "fortnight", UnitCostMicroUSD: new(int64(1))}} {
		if _, err := priceless.MicroUSD(1); err == nil {
			t.Errorf("%+v has a price", priceless)
		}
	}
	if _, err := jobs.client.Flavor(t.Context(), "cpu"); fault.CodeOf(err) != "flavor_unknown" {
		t.Error(err)
	}
}

func TestASpaceIsNoDockerImage(t *testing.T) {
	t.Parallel()
	for image, want := range map[string][]string{
		"hf.co/spaces/o/n": {"", "o/n"}, "https://huggingface.co/spaces/o/n": {"", "o/n"}, "registry.example/hf.co/spaces/o/n": {"registry.example/hf.co/spaces/o/n", ""},
	} {
		var spec JobSpec
		if spec.SetImage(image); !slices.Equal([]string{spec.DockerImage, spec.SpaceID}, want) {
			t.Errorf("%s: %+v", image, spec)
		}
	}
}
