package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

var madeUp = strings.Repeat("ab", 32)

// twoWaves needs no bundle, and the secret HF_TOKEN.
var twoWaves = `api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: waves}
benchmark:
  dataset: acme/tasks@sha256:` + madeUp + `
  task_digests: {acme/a: "sha256:` + madeUp + `", acme/b: "sha256:` + madeUp + `"}
matrix:
  models: [{id: m, repo: acme/m, revision: main, weights: {format: safetensors}}]
  agents: [{id: a, name: openclaw, revision: "1.0", revision_kind: package}]
  deployments: [{id: d, hardware: h, region: r, engine: {name: e, image: i}, endpoint: {namespace: acme, name: m, served_model_name: m}}]
execution: {max_trials_per_shard: 1, max_shards_per_wave: 1}
`

// service is a target like the Hub: it has no lock, so each Start makes another Job.
type service struct {
	launch.StoredOutput

	jobs   []launch.Job
	timing launch.Timing
	// away is how many listings from now on fail.
	away int
	// cutLogs is how many logs from now on break off.
	cutLogs int
	// onList runs before each listing.
	onList  func()
	starts  []plan.Job
	secrets []launch.Secrets
	// onStart replaces a Start. It may call create.
	onStart func(create func() launch.Job) (launch.Job, error)
	// lag is how many listings from now on are empty.
	lag int
}

func (s *service) add(id string, created time.Time, request plan.Job) launch.Job {
	s.jobs = append(s.jobs, launch.Job{ID: id, Labels: request.Labels, Created: created, State: launch.Running})
	return s.jobs[len(s.jobs)-1]
}

func (s *service) Start(_ context.Context, request plan.Job, secrets launch.Secrets) (launch.Job, error) {
	s.secrets, s.starts = append(s.secrets, secrets), append(s.starts, request)
	create := func() launch.Job { return s.add(fmt.Sprintf("job-%d", len(s.jobs)+1), time.Now(), request) }
	if s.onStart != nil {
		return s.onStart(create)
	}
	return create(), nil
}

func (s *service) List(context.Context) ([]launch.Job, error) {
	if s.onList != nil {
		s.onList()
	}
	if s.away > 0 {
		s.away--
		return nil, fault.Env("network", "no route")
	}
	if s.lag > 0 {
		s.lag--
		return nil, nil
	}
	jobs := slices.Clone(s.jobs)
	slices.Reverse(jobs)
	return jobs, nil
}

func (s *service) Cancel(_ context.Context, id string) error {
	s.jobs[slices.IndexFunc(s.jobs, func(j launch.Job) bool { return j.ID == id })].State = launch.Cancelled
	return nil
}

func (s *service) Logs(_ context.Context, id string, _ bool, w io.Writer) error {
	if s.cutLogs > 0 {
		s.cutLogs--
		fmt.Fprint(w, id[:len(id)-s.cutLogs])
		return fault.Env("network", "the log was cut")
	}
	_, err := fmt.Fprint(w, id, ";")
	return err
}

func (s *service) Preview(_ context.Context, requests []plan.Job) (launch.Preview, error) {
	return launch.Preview{Jobs: make([]launch.JobPreview, len(requests))}, nil
}

func (s *service) Check(context.Context) error             { return nil }
func (s *service) Arch(context.Context) (string, error)    { return "", nil }
func (s *service) Stage(context.Context, []plan.Job) error { return nil }
func (s *service) Timing() launch.Timing                   { return s.timing }
func (s *service) Close() error                            { return nil }

// states lists the Jobs as ID=STATE, in the order of their creation.
func (s *service) states() string {
	var words []string
	for _, job := range s.jobs {
		words = append(words, job.ID+"="+string(job.State))
	}
	return strings.Join(words, " ")
}

type reports struct {
	mu    sync.Mutex
	codes []string
}

func (r *reports) add(code string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.codes = append(r.codes, code)
}

func (r *reports) Note(code, _ string, _ ...any)      { r.add(code) }
func (r *reports) Warn(f *fault.Error)                { r.add(f.Code) }
func (r *reports) Progress(string) func(int64, int64) { return func(int64, int64) {} }

type fixture struct {
	t testing.TB
	*Launcher
	service  *service
	target   launch.Target
	reported *reports
	environ  map[string]string
	store    objects.Store
	Submission
}

func newFixture(t testing.TB) *fixture {
	dir := t.TempDir()
	store, err := dirstore.New(filepath.Join(dir, "store"))
	if err != nil {
		t.Fatal(err)
	}
	output, err := dirstore.New(filepath.Join(dir, "output"))
	clitest.Must(t, err)
	f := &fixture{t: t, reported: new(reports), store: store}
	f.service = &service{StoredOutput: launch.StoredOutput{Volume: output, RunID: "run"}, timing: launch.Timing{MaxPoll: minPoll}}
	f.target, f.environ = f.service, map[string]string{"HARBOR_HF_JOB_TOKEN": "job-token-value\n"}
	f.Launcher = &Launcher{
		Open: func(context.Context, *launch.Run) (launch.Target, error) { return f.target, nil }, Reporter: f.reported,
		Getenv: func(name string) string { return f.environ[name] }, Retry: retry.Policy{Retries: 2, Delay: time.Microsecond},
		Index: runstore.Index(filepath.Join(dir, "index")), HasProgram: func(string) bool { return true },
		OpenStore: func(_ context.Context, location string) (objects.Store, error) {
			return dirstore.New(cmp.Or(location, filepath.Join(dir, "default")))
		},
	}
	f.plan(twoWaves)
	return f
}

// plan makes the submission that of a manifest, always with the run id "run".
func (f *fixture) plan(manifest string) { f.planWith(manifest, plan.Options{RunID: "run"}) }

func (f *fixture) planWith(manifest string, options plan.Options) {
	f.t.Helper()
	m, err := plan.ParseManifest("run.yaml", []byte(manifest))
	f.must(err)
	run, err := plan.New(m, source.NewLock(source.Source{Type: source.Package, Reference: "acme/tasks@sha256:" + madeUp}), options)
	f.must(err)
	requests, err := run.Jobs("local")
	f.must(err)
	f.Submission = Submission{Draft: runstore.Draft{Target: "local", Requests: requests, Input: run.Pack()}, Store: f.store}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) fails(err error, code string) {
	f.t.Helper()
	if fault.CodeOf(err) != code {
		f.t.Errorf("got %v (%s), want %q", err, fault.CodeOf(err), code)
	}
}

func (f *fixture) submit() (*runreport.Launch, error) {
	_, launched, err := f.Submit(f.t.Context(), f.Submission)
	return launched, err
}

// started submits the run and opens it.
func (f *fixture) started() *Handle {
	f.t.Helper()
	_, err := f.submit()
	f.must(err)
	h, err := f.Find(f.t.Context(), "run", "")
	f.must(err)
	return h
}

func (f *fixture) jobsAre(want string) {
	f.t.Helper()
	if got := f.service.states(); got != want {
		f.t.Errorf("the Jobs are %q, want %q", got, want)
	}
}

func (f *fixture) stored() (keys []string) {
	f.t.Helper()
	all, err := f.store.List(f.t.Context(), "")
	f.must(err)
	for _, object := range all {
		keys = append(keys, object.Key)
	}
	return keys
}

func (f *fixture) writeOutput(name string, record any) {
	f.t.Helper()
	data, err := canonical.MarshalLine(record)
	f.must(err)
	f.writeFile(name, data)
}

func (f *fixture) writeFile(name string, data []byte) {
	f.t.Helper()
	path := f.service.Volume.URI(name)
	f.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
}
