package launcher

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// tries returns a scored try for each trial of a wave: in twoWaves, acme/a in the first and acme/b in the second.
func (f *fixture) tries(wave int) []layout.Try {
	run, err := plan.Check(f.Input, "")
	f.must(err)
	return launchtest.ScoredTries(run, f.Requests[wave].Wave)
}

// addBatch gives each try a log, and a file of size random bytes.
func (f *fixture) addBatch(name string, size int, tries ...layout.Try) {
	dir, noise := f.t.TempDir(), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	f.must(os.WriteFile(filepath.Join(dir, "noise"), noise, 0o755))
	f.must(os.WriteFile(filepath.Join(dir, "trial.log"), []byte("the log of "+name+"\n"), 0o644))
	files, err := launchtest.Batch(name, f.Requests[0].PlanDigest, tries, dir)
	f.must(err)
	for name, data := range files {
		f.writeFile(name, data)
	}
}

func unscored(try layout.Try) layout.Try {
	try.Outcome, try.Problem = layout.Outcome{Verdict: layout.Unscored}, &layout.Problem{Code: "no_reward", Message: "the verifier hung"}
	return try
}

func (f *fixture) fetch(h *Handle, opts FetchOptions) (*runreport.Fetched, error) {
	opts.Merge = func(context.Context, string) ([]string, error) { return nil, nil }
	return h.Fetch(f.t.Context(), opts)
}

// fetchedTasks fetches, and returns the tasks that the destination then has a try of.
func (f *fixture) fetchedTasks(h *Handle, opts FetchOptions) string {
	f.t.Helper()
	_, err := f.fetch(h, opts)
	f.must(err)
	var tasks []string
	for _, try := range launchtest.Tries(f.t, opts.Dest) {
		tasks = append(tasks, try.TaskName)
	}
	slices.Sort(tasks)
	return strings.Join(tasks, " ")
}

// link is a target whose downloads are counted, and fail once a budget of bytes is spent.
type link struct {
	*service
	budget, received, requests atomic.Int64
}

func (f *fixture) overLink() *link {
	l := &link{service: f.service}
	l.budget.Store(1 << 60)
	f.target = l
	return l
}

func (l *link) OpenOutput(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	r, err := l.service.OpenOutput(ctx, name, offset)
	if err != nil {
		return nil, err
	}
	l.requests.Add(1)
	return linkReader{r, l}, nil
}

type linkReader struct {
	io.ReadCloser
	link *link
}

func (r linkReader) Read(p []byte) (int, error) {
	if r.link.received.Load() >= r.link.budget.Load() {
		return 0, fault.Env("network", "the link is cut")
	}
	n, err := r.ReadCloser.Read(p[:min(len(p), 4096)])
	r.link.received.Add(int64(n))
	return n, err
}

func TestAFetchThatIsCutResumes(t *testing.T) {
	t.Parallel()
	for name, fill := range map[string]func(*fixture){
		"one large trial": func(f *fixture) { f.addBatch("1", 1<<20, f.tries(0)...) },
		"two archives":    func(f *fixture) { f.addBatch("1", 1<<19, f.tries(0)...); f.addBatch("2", 1<<19, f.tries(1)...) },
		"a loose file":    func(f *fixture) { f.writeFile("runs/run/large", make([]byte, 1<<20)) },
		"many small trials": func(f *fixture) {
			f.plan(strings.Replace(twoWaves, "{max_trials_per_shard: 1,", "{attempts: 100, max_trials_per_shard: 100,", 1))
			f.addBatch("1", 5000, f.tries(0)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, dir := newFixture(t), t.TempDir()
			link := f.overLink()
			fill(f)
			h := f.started()
			link.received.Store(0)
			whole, err := f.fetch(h, FetchOptions{Dest: dir + "/whole"})
			f.must(err)
			size := link.received.Swap(0)
			link.budget.Store(size * 8 / 10)
			_, err = f.fetch(h, FetchOptions{Dest: dir + "/cut"})
			if _, statErr := os.Stat(dir + "/cut"); fault.CodeOf(err) != "network" || !os.IsNotExist(statErr) {
				t.Fatalf("the cut fetch gave %v, and its destination %v", err, statErr)
			}
			link.received.Store(0)
			_, err = f.fetch(h, FetchOptions{Dest: dir + "/cut"})
			if f.must(err); link.received.Load() > size*4/10 || whole.DownloadedBytes != size {
				t.Errorf("of %d bytes (%d reported), %d came again", size, whole.DownloadedBytes, link.received.Load())
			}
			if !maps.EqualFunc(launchtest.Files(t, dir+"/whole"), launchtest.Files(t, dir+"/cut"), slices.Equal) {
				t.Error("the resumed fetch differs")
			}
			random, cuts := rand.New(rand.NewPCG(1, 2)), 0
			for err = io.ErrUnexpectedEOF; err != nil && cuts < 100; cuts++ {
				link.received.Store(0)
				link.budget.Store(random.Int64N(size / 4))
				if _, err = f.fetch(h, FetchOptions{Dest: dir + "/often"}); err != nil {
					f.fails(err, "network")
				}
			}
			if cuts < 4 || !maps.EqualFunc(launchtest.Files(t, dir+"/whole"), launchtest.Files(t, dir+"/often"), slices.Equal) {
				t.Errorf("after %d cuts at seeded points the fetch differs: %v", cuts, err)
			}
			if left, _ := os.ReadDir(dir); len(left) != 3 {
				t.Errorf("beside the results lie %v", left)
			}
		})
	}
}

func TestAFetchAddsWhatIsNew(t *testing.T) {
	t.Parallel()
	f, dest := newFixture(t), t.TempDir()
	link := f.overLink()
	h := f.started()
	f.addBatch("1", 10, f.tries(0)...)
	f.addBatch("2", 10, unscored(f.tries(1)[0]))
	for _, c := range []struct {
		opts FetchOptions
		want string
	}{
		{FetchOptions{Dest: t.TempDir(), Tasks: []string{"a"}}, "acme/a"},
		{FetchOptions{Dest: t.TempDir(), Tasks: []string{"*/[ab]"}}, "acme/a acme/b"},
		{FetchOptions{Dest: t.TempDir(), Tasks: []string{"acme/a"}, Failed: true}, ""},
		{FetchOptions{Dest: dest, Failed: true}, "acme/b"},
		{FetchOptions{Dest: dest}, "acme/a acme/b"},
	} {
		if got := f.fetchedTasks(h, c.opts); got != c.want {
			t.Errorf("%+v: got %q", c.opts, got)
		}
	}
	again := f.tries(1)[0]
	again.Try, again.Round = 2, 1
	f.addBatch("3", 10, again)
	for _, requests := range []int64{2, 0} {
		link.requests.Store(0)
		if got := f.fetchedTasks(h, FetchOptions{Dest: dest}); got != "acme/a acme/b acme/b" || link.requests.Load() > requests*3/2 {
			t.Errorf("got %q for %d requests", got, link.requests.Load())
		}
	}
	_, err := f.fetch(h, FetchOptions{Dest: dest + "/new", Tasks: []string{"typo"}})
	if f.fails(err, "task_unknown"); slices.ContainsFunc(names(t, dest), func(n string) bool { return strings.HasPrefix(n, ".hfpipe-fetch-") }) {
		t.Errorf("it left %q", names(t, dest))
	}
}

func names(t *testing.T, dir string) []string {
	all, err := fs.Glob(os.DirFS(dir), "*")
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestAFetchOverwritesNothingOfAnyoneElses(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), t.TempDir()
	h := f.started()
	f.must(os.WriteFile(dir+"/mine", nil, 0o600))
	f.fetchedTasks(h, FetchOptions{Dest: dir + "/first"})
	f.planWith(twoWaves, plan.Options{RunID: "other"})
	other, _, err := f.Submit(t.Context(), f.Submission)
	f.must(err)
	for _, dest := range []string{dir, dir + "/mine", dir + "/mine/below", dir + "/first"} {
		_, err := f.fetch(other, FetchOptions{Dest: dest})
		f.fails(err, "destination_exists")
	}
}

func TestADamagedArchiveCostsOnlyItsOwnTrials(t *testing.T) {
	t.Parallel()
	f, dest := newFixture(t), t.TempDir()+"/results"
	h := f.started()
	f.addBatch("1", 1<<17, f.tries(0)...)
	f.addBatch("2", 10, f.tries(1)...)
	_, archive := f.place(0).Batch("1")
	good, err := os.ReadFile(f.service.Volume.URI(archive))
	f.must(err)
	bad := slices.Clone(good)
	bad[len(bad)/2]++
	f.writeFile(archive, bad)
	fetched, err := f.fetch(h, FetchOptions{Dest: dest})
	if f.fails(err, "archive_damaged"); fetched == nil || len(launchtest.Tries(t, dest)) != 1 {
		t.Errorf("got %+v", fetched)
	}
	f.writeFile(archive, good)
	if got := f.fetchedTasks(h, FetchOptions{Dest: dest}); got != "acme/a acme/b" {
		t.Errorf("once it is mended: %q", got)
	}
}

func TestOneOddNameKeepsNothingElseBack(t *testing.T) {
	t.Parallel()
	f, dest := newFixture(t), t.TempDir()
	h := f.started()
	for _, name := range []string{`C:\out.txt`, "end...", ".hfpipe-fetch/run.json", "Makefile", "makefile", "plain"} {
		f.writeFile("runs/run/"+name, []byte(name))
	}
	f.fetchedTasks(h, FetchOptions{Dest: dest})
	files := launchtest.Files(t, dest)
	// A disk that ignores case has joined the two Makefiles in the output already.
	stored := launchtest.Files(t, f.service.Output())
	arrived := 0
	for name, data := range stored {
		if slices.Equal(files[name], data) {
			arrived++
		}
	}
	if string(files["plain"]) != "plain" || arrived < len(stored)-3 || arrived+f.count("file_not_fetched") != len(stored) {
		t.Errorf("got %q and the messages %q", slices.Collect(maps.Keys(files)), f.reported.codes)
	}
}

func TestAnIDNeverLeadsToAnotherPlansResults(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*fixture){
		"a marker": func(f *fixture) { f.succeed(0) },
		"a batch":  func(f *fixture) { f.addBatch("1", 1, f.tries(0)...) },
		"a try of the first release": func(f *fixture) {
			try := f.tries(0)[0]
			try.SchemaVersion, try.Outcome = layout.TrySchema, layout.Outcome{}
			f.writeOutput(try.Job.Try(try.TrialID, 1), try)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.started()
			leave(f)
			_, err := f.ForceDelete(t.Context(), "run", "")
			f.must(err)
			first := f.Submission
			for _, edit := range [][2]string{{"execution: {", "execution: {timeout_seconds: 77, "}, {"name: openclaw", "name: codex"}} {
				f.plan(strings.Replace(twoWaves, edit[0], edit[1], 1))
				_, err = f.submit()
				if f.fails(err, "foreign_output"); len(f.service.starts) != 2 || len(f.stored()) > 0 {
					t.Errorf("%d Jobs were started, and the store has %q", len(f.service.starts), f.stored())
				}
			}
			// The first release did not look.
			output := f.service.Output()
			f.must(os.Rename(output, output+"-away"))
			h := f.started()
			f.must(os.Rename(output+"-away", output))
			_, err = f.fetch(h, FetchOptions{Dest: t.TempDir()})
			f.fails(err, "foreign_output")

			_, err = f.ForceDelete(t.Context(), "run", "")
			f.must(err)
			f.Submission = first
			f.succeed(0)
			f.started()
		})
	}
}

func TestTheLogsOfOneTrial(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.plan(strings.Replace(twoWaves, "execution: {", "execution: {attempts: 2, ", 1))
	h := f.started()
	f.addBatch("good", 1, f.tries(0)...)
	f.addBatch("bad", 1, unscored(f.tries(2)[0]))
	for attempt, want := range map[int]string{
		0: "==> acme/a, attempt 2, try 1: the verifier hung <==\n\n==> trial.log <==\nthe log of bad\n",
		1: "==> acme/a, attempt 1, try 1: reward 1 <==\n\n==> trial.log <==\nthe log of good\n",
	} {
		var log strings.Builder
		if err := h.TaskLogs(t.Context(), &log, "a", attempt); err != nil || log.String() != want {
			t.Errorf("got %q, %v", &log, err)
		}
	}
	f.fails(h.TaskLogs(t.Context(), io.Discard, "b", 0), "trial_unfinished")
	f.fails(h.TaskLogs(t.Context(), io.Discard, "c", 0), "task_unknown")
}

func TestEachTaskBelowTheLeastRewardIsNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.plan(strings.Replace(twoWaves, "{max_trials_per_shard: 1,", "{attempts: 3, max_trials_per_shard: 6,", 1))
	h := f.started()
	tries := f.tries(0)
	for i := range tries {
		tries[i].Reward = new(map[string]float64{"acme/a": 0.7, "acme/b": float64(i / 4)}[tries[i].TaskName])
	}
	f.addBatch("1", 1, tries...)
	for least, want := range map[float64][]string{0.3: nil, 0.7: {"acme/b"}, 1: {"acme/a", "acme/b"}} {
		var named []string
		for _, fault := range faultsOf(h.CheckRewards(t.Context(), &runreport.Status{}, least)) {
			named = append(named, fault.Path)
		}
		if !slices.Equal(named, want) {
			t.Errorf("below %v: %q", least, named)
		}
	}
}
