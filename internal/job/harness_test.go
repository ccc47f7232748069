package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	hubSecret   = "hub-secret-5b1f0c77"
	judgeSecret = "judge-secret-91d2aa04"

	oracle = "matrix: {agents: [{id: oracle, name: oracle}]}\n"

	models = `matrix:
  models: [{id: m, repo: acme/m, revision: "7b537f6c25e36943c812568382e89fb8a1a63fa1", weights: {format: safetensors}}]
`
	openclaw = `  agents: [{id: claw, name: openclaw, revision: "2026.6.11", revision_kind: package, parameters: {thinking: "off"}}]` + "\n"
	terminus = `  agents: [{id: t, name: terminus-2, revision: "e347660d52d87798674d406f8c820aa07835b0be", revision_kind: harbor-source, reported_version: "2"}]` + "\n"
	endpoint = `  deployments:
    - {id: d, hardware: h, region: r, engine: {name: vllm, image: i}, endpoint: {namespace: acme, name: small, served_model_name: /repository}}
`
	provider = `  deployments:
    - {id: d, model: acme/m, limits: {max_concurrent_requests: 2, max_attempts: 2}, parameters: {temperature: 0.2, reasoning_effort: low}}
`
	// providerRest is what a provider run must have besides.
	providerRest = `execution:
  concurrent_trials: 4
  agent_setup_timeout_multiplier: 2
  controller: {planning_trial_seconds: 60, headroom_factor: "1", wave_reserve_seconds: 60, controller_reserve_seconds: 600,
    heartbeat_seconds: 30, stale_after_seconds: 90, max_attempts: 3}
artifacts:
  bucket: acme/runs
  trial_evidence: {workspace_root: /app, workspace_max_nodes: 1, workspace_max_file_bytes: 1, workspace_max_total_bytes: 1,
    workspace_max_archive_bytes: 1, workspace_capture_timeout_seconds: 1, judge_max_request_bytes: 1, judge_max_response_bytes: 1,
    judge_timeout_seconds: 1, judge_max_calls_per_execution: 1}
remote:
  job: {namespace: acme, image: "i@sha256:527aa9f431539da8e151d5434d1d5e611d973f601d8e970790882624554146b0"}
  harbor: {source: {repository: acme/harbor, revision: "e347660d52d87798674d406f8c820aa07835b0be"}, sandbox_flavor: cpu-upgrade}
`
	judge = `  judge: {api_url: "https://api.openai.com/v1/chat/completions", model: j, api_key_secret_name: OPENAI_API_KEY, task_names: [primes]}` + "\n"
)

// rig is one Job over a copy of the example tasks, with the Harbor double, and every outside address on loopback.
type rig struct {
	*testing.T
	Options
	env      map[string]string
	double   *harbortest.Double
	services *services
	said     *transcript
	planning plan.Options
}

func newRig(t *testing.T, faults ...control.Fault) *rig {
	t.Parallel()
	r := newBareRig(t)
	r.double = harbortest.New(t, control.Settings{Faults: faults, AskModel: true, Keep: true})
	r.Harbor = filepath.Join(r.double.Dir, "harbor")
	r.must(os.CopyFS(r.Source, os.DirFS(filepath.Join(clitest.Root(), "examples", "tasks"))))
	return r
}

// newBareRig has neither tasks nor the double.
func newBareRig(t *testing.T) *rig {
	dir := filepath.Join(t.TempDir(), `a "b" $c`)
	r := &rig{T: t, services: newServices(t), said: &transcript{}}
	r.env = map[string]string{
		"PATH": os.Getenv("PATH"), "HFPIPE_TARGET": "local", "HFPIPE_RETRY_DELAY": "1ms",
		"HFPIPE_ROUTER_URL": r.services.URL + "/router", "HFPIPE_ENDPOINTS_URL": r.services.URL,
		"HF_TOKEN": hubSecret, "OPENAI_API_KEY": judgeSecret, layout.SpoolVariable: filepath.Join(dir, "spool"),
	}
	r.Options = Options{
		Source: filepath.Join(dir, "tasks"), Output: filepath.Join(dir, "out"), Scratch: filepath.Join(dir, "work"),
		Grace:  time.Minute,
		Getenv: func(name string) string { return r.env[name] }, Messages: r.said,
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) setFaults(faults ...control.Fault) {
	r.double.Set(r.T, control.Settings{Faults: faults, AskModel: true, Keep: true})
}

func (r *rig) tasks() (tasks []plan.Task) {
	dataset, err := harbor.Scanner{}.Dir(r.Context(), r.Source)
	r.must(err)
	for _, task := range dataset.Tasks {
		tasks = append(tasks, plan.Task{Name: task.Name, Digest: task.Digest})
	}
	return tasks
}

// plan plans the tasks as a bundle. rest continues the manifest inside its benchmark block.
func (r *rig) plan(rest string) *rig {
	r.Helper()
	hex := strings.Repeat("a", 64)
	return r.planSource(source.Source{Type: source.Bundle, ContentDigest: "sha256:" + hex, ManifestSHA256: hex},
		"  source: {type: directory, path: tasks}\n"+rest, r.tasks())
}

func (r *rig) planSource(s source.Source, rest string, tasks []plan.Task) *rig {
	r.Helper()
	m, err := plan.ParseManifest("run.yaml", []byte("api_version: harbor-hf/v1alpha1\nkind: Experiment\nmetadata: {name: test}\nbenchmark:\n"+rest))
	r.must(err)
	r.planning.Tasks = tasks
	r.Options.Run, err = plan.New(m, source.NewLock(s), r.planning)
	r.must(err)
	return r
}

func (r *rig) place() layout.Job {
	return layout.Job{RunID: r.Options.Run.Lock.RunID, Wave: r.Wave, LoadOnly: r.LoadOnly}
}

func (r *rig) path(name string) string { return filepath.Join(r.Output, name) }

func (r *rig) read(name string) []byte {
	r.Helper()
	data, err := os.ReadFile(r.path(name))
	r.must(err)
	return data
}

// expect runs an attempt and checks its counts and the code of its first fault, which is "" for a success.
func (r *rig) expect(code string, completed, failed int) *layout.Completion {
	r.Helper()
	marker, err := Run(r.Context(), r.Options)
	if marker == nil || fault.CodeOf(err) != code || marker.OK() != (code == "") || marker.Trials.Completed != completed || marker.Trials.Failed != failed {
		r.Fatalf("want %q with %d completed and %d failed, got %+v, %v\n%s", code, completed, failed, marker, err, r.said)
	}
	stored := r.read(r.place().Completion(marker.Attempt.Attempt))
	r.must(clitest.Conforms("completion", stored))
	if parsed, err := layout.ParseCompletion(stored); err != nil || parsed.Status != marker.Status || code != "" && parsed.Problems[0].Code != code {
		r.Fatalf("the stored marker is %s", stored)
	}
	if left, _ := os.ReadDir(r.Scratch); len(left) > 0 {
		r.Errorf("%s is left in the scratch directory", left[0].Name())
	}
	if left, _ := os.ReadDir(r.env[layout.SpoolVariable]); len(left) > 0 && code != "output_failed" {
		r.Errorf("%s is left in the spool", left[0].Name())
	}
	return marker
}

// start runs an attempt in the background. stop interrupts it and wait lets it end; both return its error.
func (r *rig) start() (stop, wait func() error) {
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan error, 1)
	go func() {
		_, err := Run(ctx, r.Options)
		done <- err
	}()
	wait = sync.OnceValue(func() error { return <-done })
	stop = func() error { cancel(); return wait() }
	r.Cleanup(func() { _ = stop() })
	return stop, wait
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never saw %s\n%s", what, r.said)
		}
	}
}

func (r *rig) nextAttempt(n int) { r.env["HFPIPE_ATTEMPT"] = fmt.Sprint(n) }

func (r *rig) configs() (configs []process.Config) {
	for _, call := range r.double.Calls(r.T) {
		var config process.Config
		r.must(json.Unmarshal(call.Config, &config))
		configs = append(configs, config)
	}
	return configs
}

// trialsOf names the task of each trial that a config asks for.
func trialsOf(config process.Config) (tasks []string) {
	for _, dataset := range config.Datasets {
		tasks = append(tasks, dataset.TaskNames...)
	}
	return slices.Repeat(tasks, config.Attempts)
}

// wantCalls compares the trials of each call of Harbor so far: "a b | c" is two calls.
func (r *rig) wantCalls(want string) {
	r.Helper()
	var calls []string
	for _, config := range r.configs() {
		calls = append(calls, strings.Join(trialsOf(config), " "))
	}
	if got := strings.Join(calls, " | "); got != want {
		r.Errorf("Harbor was called for %q, want %q\n%s", got, want, r.said)
	}
}

func (r *rig) harborEnv(call int) map[string]string {
	env := map[string]string{}
	for _, pair := range r.double.Calls(r.T)[call].Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

func (r *rig) summary(name string) *evidence.Summary {
	r.Helper()
	s, err := evidence.Parse(r.read(name), name)
	r.must(err)
	return s
}

func (r *rig) glob(pattern string) []string {
	names, err := fs.Glob(os.DirFS(r.Output), r.place().Dir()+"/"+pattern)
	r.must(err)
	return names
}

func (r *rig) folder() results.Folder {
	return results.Folder{Dir: r.path(layout.RunDir(r.place().RunID)), RunID: r.place().RunID}
}

func (r *rig) trials() []results.Trial {
	r.Helper()
	recorded, err := r.folder().Read(r.Context(), r.Options.Run.Lock.PlanDigest)
	r.must(err)
	return results.Trials(recorded)
}

// wantTries compares the verdicts of each trial's tries, by their initials: "a:rs b:u" is two trials.
func (r *rig) wantTries(want string) {
	r.Helper()
	var got []string
	for _, trial := range r.trials() {
		text := trial.Tries[0].TaskName + ":"
		for _, try := range trial.Tries {
			text += string(results.VerdictOf(&try)[0])
		}
		got = append(got, text)
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		r.Errorf("the tries are %q, want %q\n%s", got, want, r.said)
	}
}

// fetch unpacks the output, and returns the folder of this Job.
func (r *rig) fetch() string {
	r.Helper()
	dest := results.Folder{Dir: r.TempDir(), RunID: r.place().RunID}
	r.must((&results.Unpacker{Open: r.folder().Open, Dest: dest, Warn: r.said.Warn}).Unpack(r.Context(), r.trials()))
	return dest.Path(r.place().Dir())
}

// fetched returns the content of each file of a fetch that matches pattern.
func (r *rig) fetched(pattern string) (contents []string) {
	r.Helper()
	dir := os.DirFS(r.fetch())
	names, err := fs.Glob(dir, pattern)
	r.must(err)
	for _, name := range names {
		data, _ := fs.ReadFile(dir, name) // a folder has none
		contents = append(contents, string(data))
	}
	return contents
}

// wantNowhere looks for values in every message, and in the name and content of every file of the output.
func (r *rig) wantNowhere(values ...string) {
	r.Helper()
	check := func(where, text string) {
		if i := slices.IndexFunc(values, func(v string) bool { return strings.Contains(text, v) }); i >= 0 {
			r.Errorf("%s holds %s", where, values[i])
		}
	}
	check("a message", r.said.String())
	r.must(fs.WalkDir(os.DirFS(r.Output), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content := r.read(name)
		if kind, _ := layout.Classify(name); kind == layout.Archive {
			content, err = zstd.DecodeTo(nil, content)
		}
		check(name, name+string(content))
		return err
	}))
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Note(code, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(&s.text, "[%s] %s\n", code, fmt.Sprintf(format, args...))
}

func (s *transcript) Warn(f *fault.Error) { s.Note(f.Code, "%v; %s", f, f.Hint) }

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// services is the router, the endpoints API and the endpoint acme/small. Each wants the Hub token.
type services struct {
	*httptest.Server
	mu       sync.Mutex
	state    string
	refusal  int      // the status of every chat completion, if not 0
	outages  int      // how many of the next requests get 503
	requests []string // path and body of each chat completion
}

func newServices(t *testing.T) *services {
	s := &services{state: "running"}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		switch route := r.Method + " " + r.URL.Path; {
		case r.Header.Get("Authorization") != "Bearer "+hubSecret:
			http.Error(w, "bad token "+r.Header.Get("Authorization"), http.StatusUnauthorized)
		case s.outages > 0:
			s.outages--
			w.WriteHeader(http.StatusServiceUnavailable)
		case route == "GET /v2/endpoint/acme/small":
			fmt.Fprintf(w, `{"name":"small","status":{"state":%q,"url":%q}}`, s.state, s.URL+"/small")
		case route == "POST /router/v1/chat/completions", route == "POST /small/v1/chat/completions":
			s.requests = append(s.requests, r.URL.Path+" "+string(body))
			w.WriteHeader(cmp.Or(s.refusal, http.StatusOK))
			fmt.Fprint(w, `{"choices":[],"usage":{"prompt_tokens":90,"completion_tokens":10}}`)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *services) set(state string, outages int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.outages = state, outages
}

func (r *rig) wantModelRequests(count int, parts ...string) {
	r.Helper()
	r.services.mu.Lock()
	defer r.services.mu.Unlock()
	if len(r.services.requests) != count {
		r.Fatalf("the model got %q, want %d requests", r.services.requests, count)
	}
	for _, part := range parts {
		if !strings.Contains(r.services.requests[0], part) {
			r.Errorf("%s lacks %s", r.services.requests[0], part)
		}
	}
}
