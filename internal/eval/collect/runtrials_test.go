package collect

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// fetched is one Job's folder as fetch lays it out.
type fetched struct {
	t       *testing.T
	dir     string
	context *identity.Context
	tries   int
}

// newFetched begins with the summary that a Job writes before its first trial.
func newFetched(t *testing.T, run, job string, context *identity.Context) *fetched {
	f := &fetched{t: t, dir: filepath.Join(run, job), context: context}
	f.summarize()
	return f
}

func (f *fetched) write(name string, data []byte) {
	clitest.Must(f.t, os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o755))
	clitest.Must(f.t, os.WriteFile(filepath.Join(f.dir, name), data, 0o644))
}

func (f *fetched) summarize() {
	data, err := JobSummary(f.t.Context(), "solver", f.context, f.dir+"/results/exec", nil)
	clitest.Must(f.t, err)
	f.write("results/exec/summary.json", data)
}

// add records a try. Unless parent is empty, it writes the try's folder there, and returns its result file.
func (f *fetched) add(try layout.Try, parent string, trial evidencetest.Trial) string {
	f.tries++
	name := fmt.Sprintf("%s__%s%d", trial.Task, filepath.Base(f.dir), f.tries)
	try.SchemaVersion, try.ExecutionID, try.TrialID, try.TaskName = layout.TrySchema, "exec", "trial-"+trial.Task, trial.Task
	try.TaskDigest, try.LogicalAttempt, try.JobAttempt = evidencetest.TaskDigest(trial.Task), 1, max(1, try.JobAttempt)
	if parent != "" {
		job, scratch := evidencetest.Job{Trials: []evidencetest.Trial{trial}}, f.t.TempDir()
		clitest.Must(f.t, job.Write(scratch))
		clitest.Must(f.t, os.MkdirAll(filepath.Join(f.dir, parent), 0o755))
		clitest.Must(f.t, os.Rename(filepath.Join(scratch, job.Name(0)), filepath.Join(f.dir, parent, name)))
		try.Dir = path.Join("runs/this-run", filepath.Base(f.dir), parent, name)
	}
	data, _ := json.Marshal(try)
	f.write(fmt.Sprintf("trials/%s.%d.json", try.TrialID, f.tries), data)
	return filepath.Join(f.dir, parent, name, "result.json")
}

const counted, aside = "results/exec", "attempt-1/calls/c/job"

var scoredTry = layout.Try{Try: 1, Outcome: layout.Outcome{Verdict: layout.Scored}}

func passed(task string) evidencetest.Trial {
	return evidencetest.Trial{Task: task, Rewards: `{"reward":1}`}
}

func ledgerOf(s *evidence.Summary) (lines []string) {
	for _, e := range s.Ledger {
		lines = append(lines, fmt.Sprint(e.Task, " ", e.Status, " ", e.Scores, " ", e.Exception, " ", e.Run))
	}
	for _, try := range s.EarlierTries {
		lines = append(lines, fmt.Sprint("earlier: ", try.Task, " ", try.Cause, " ", try.OnRequest))
	}
	return lines
}

func TestTheRecordsSayWhichTriesCount(t *testing.T) {
	run := t.TempDir()
	f := newFetched(t, run, "controller", evidencetest.Spec("1", "flaky", "hung", "mismatch", "pending", "reused", "twice", "unstartable", "waiting").Context())
	ended := func(verdict layout.Verdict, exception string, try, round int) layout.Try {
		outcome := layout.Outcome{Verdict: verdict, Exception: exception, Usage: layout.Usage{CostUSD: 0.5}}
		return layout.Try{Try: try, Round: round, Outcome: outcome, Problem: &layout.Problem{Code: "some_code", Message: "why"}}
	}
	later := func(try, round, jobAttempt int) layout.Try {
		return layout.Try{Try: try, Round: round, JobAttempt: jobAttempt, Outcome: scoredTry.Outcome}
	}
	f.add(ended(layout.Retryable, "RateLimitError", 1, 0), aside, evidencetest.Trial{Task: "flaky", Exception: "RateLimitError"})
	f.add(later(2, 0, 1), counted, passed("flaky"))
	f.add(ended(layout.Unscored, "VerifierTimeoutError", 1, 0), aside, evidencetest.Trial{Task: "hung", Exception: "VerifierTimeoutError"})
	f.add(later(2, 1, 2), counted, passed("hung"))
	f.add(ended(layout.Unscored, "", 1, 0), counted, passed("mismatch"))
	f.add(ended(layout.Void, "AuthenticationError", 1, 0), "", passed("pending"))
	f.add(layout.Try{Try: 1, ProducedBy: "old-run", Outcome: scoredTry.Outcome}, counted, passed("reused"))
	f.add(scoredTry, counted, evidencetest.Trial{Task: "twice", Rewards: `{"reward":0}`})
	f.add(later(1, 0, 2), counted, passed("twice")) // by a second Job on the same output
	f.add(ended(layout.Unscored, "", 1, 0), "", passed("unstartable"))
	writeJob(t, f.dir+"/"+counted, "waiting") // a folder that no record names

	want := []string{
		"mismatch evaluation-error map[]  this-run", "unstartable evaluation-error map[]  ",
		"flaky completed map[reward:1]  this-run", "hung completed map[reward:1]  this-run",
		"reused completed map[reward:1]  old-run", "twice completed map[reward:0]  this-run",
		"earlier: flaky RateLimitError false", "earlier: hung VerifierTimeoutError true",
		"earlier: pending AuthenticationError false", "earlier: twice superfluous false",
	}
	// The Job has not ended. Any folder above the trials gives the figures so far, against the whole plan.
	for _, dir := range []string{run, f.dir, f.dir + "/results", f.dir + "/" + counted} {
		s, warnings := summarize(t, dir)
		if got := ledgerOf(s); !slices.Equal(got, want) || s.Planned != 8 || s.Coverage != 0.5 || warnings != nil || len(s.Verify()) > 0 {
			t.Fatalf("%s: coverage %v, %v, %v\ngot  %q\nwant %q", dir, s.Coverage, warnings, s.Verify(), got, want)
		}
		if a := s.Figures.Activity; a.EarlierTries != 4 || a.RetriedOnRequest != 1 || a.TotalCost() != 1.5 || a.Runs["old-run"] != 1 {
			t.Errorf("%+v", a)
		}
	}
}

func TestARunOfTheFirstReleaseIsReadByTodaysRules(t *testing.T) {
	run := t.TempDir()
	f := newFetched(t, run, "controller", evidencetest.Spec("1", "hung", "overflow").Context())
	repeated := layout.Try{Try: 1, Problem: &layout.Problem{Code: "trial_exception"}}
	f.add(repeated, aside, evidencetest.Trial{Task: "overflow", Rewards: `{"reward":0}`, Exception: "ContextWindowExceededError"})
	f.add(layout.Try{Try: 2}, counted, passed("overflow"))
	f.add(repeated, aside, evidencetest.Trial{Task: "hung", Exception: "VerifierTimeoutError"})
	f.add(layout.Try{Try: 2}, counted, passed("hung"))
	s, warnings := summarize(t, run)
	want := []string{
		"hung infrastructure-error map[] VerifierTimeoutError this-run", "overflow completed map[reward:0] ContextWindowExceededError this-run",
		"earlier: hung superfluous false", "earlier: overflow superfluous false",
	}
	if got := ledgerOf(s); !slices.Equal(got, want) || warnings != nil {
		t.Errorf("%v\ngot  %q\nwant %q", warnings, got, want)
	}
}

func TestAResultThatWasEditedIsAFlaw(t *testing.T) {
	run := t.TempDir()
	f := newFetched(t, run, "controller", evidencetest.Spec("1", "a", "b").Context())
	failed := f.add(scoredTry, counted, evidencetest.Trial{Task: "a", Rewards: `{"reward":0}`})
	f.summarize()
	f.add(scoredTry, counted, passed("b"))
	if s, warnings := summarize(t, run); s.Flaws != nil || warnings != nil || !s.Complete {
		t.Errorf("after one more trial: %v, %v", s.Flaws, warnings)
	}
	_, better := oneTrial(t)
	clitest.Must(t, os.Rename(better, failed))
	if s, warnings := summarize(t, run); len(s.Flaws) != 1 || !slices.Equal(warnings, []string{"results_changed"}) {
		t.Errorf("after an edit: %v, %v", s.Flaws, warnings)
	}
}

func TestARecordCannotNameAFolderOutsideItsRun(t *testing.T) {
	top := t.TempDir()
	f := newFetched(t, top+"/run", "controller", evidencetest.Spec("1", "a").Context())
	try := layout.Try{Try: 1, Dir: "runs/this-run/../elsewhere/" + writeJob(t, top+"/elsewhere", "a").Name(0)}
	f.add(try, "", passed("a"))
	if _, err := Summarize(t.Context(), top+"/run", Options{}); fault.CodeOf(err) != "record_invalid" {
		t.Errorf("got %v", err)
	}
}

func TestPartsFromMachinesThatDifferMerge(t *testing.T) {
	on := func(kind, docker string) *identity.Context {
		spec := evidencetest.Spec("1", "a", "b")
		spec.Environment.Type, spec.Environment.Engine.Version = kind, docker
		return spec.Context()
	}
	run := t.TempDir()
	for task, docker := range map[string]string{"a": "27.1", "b": "28.0"} {
		f := newFetched(t, run, "part-"+task, on(identity.Docker, docker))
		f.add(scoredTry, counted, passed(task))
		f.summarize()
	}
	s, _ := summarize(t, run)
	var parts []string
	for _, part := range s.Parts {
		parts = append(parts, fmt.Sprint(part.Name, " ", part.Trials, " ", part.Environment.Docker.Version))
	}
	if !s.Complete || s.Context.Environment.Docker.Version != "mixed" || !slices.Equal(parts, []string{"part-a 1 27.1", "part-b 1 28.0"}) {
		t.Errorf("%+v in %q", s.Totals, parts)
	}
	next := on(identity.Docker, "29.0")
	next.Candidate.Digest = evidencetest.TaskDigest("next")
	if !s.Context.IsBaselineFor(next, identity.VaryCandidate) || on(identity.Docker, "27.1").IsBaselineFor(next, identity.VaryCandidate) {
		t.Error("only a run on several machines is free of the Docker client's version")
	}
	newFetched(t, run, "part-c", on(identity.Host, ""))
	if _, err := Summarize(t.Context(), run, Options{}); fault.CodeOf(err) != "context_mismatch" {
		t.Errorf("a part on the host: %v", err)
	}
}

func TestPartsTakeEachTasksDigestFromTheJobThatRanIt(t *testing.T) {
	run := t.TempDir()
	runPart := func(name, task string) {
		spec := evidencetest.Spec("1", "a", "b")
		for i, planned := range spec.Tasks {
			if planned.Name != task { // as another release of Harbor would digest it
				spec.Tasks[i].Digest = evidencetest.TaskDigest("planned " + planned.Name)
			}
		}
		f := newFetched(t, run, name, spec.Context())
		f.add(scoredTry, counted, passed(task))
		f.summarize()
	}
	runPart("part-1", "a")
	runPart("part-2", "b")
	if s, _ := summarize(t, run); !s.Complete || s.Context.Digest != evidencetest.Spec("1", "a", "b").Context().Digest {
		t.Errorf("%+v of %v", s.Totals, s.Context.Dataset.Tasks)
	}

	other := evidencetest.Spec("1", "a", "b")
	other.Tasks[0].Digest = evidencetest.TaskDigest("another")
	f := newFetched(t, run, "part-3", other.Context())
	f.add(scoredTry, counted, passed("a"))
	f.summarize()
	if _, err := Summarize(t.Context(), run, Options{}); fault.CodeOf(err) != "context_mismatch" {
		t.Errorf("two parts ran one task with two digests: %v", err)
	}
}
