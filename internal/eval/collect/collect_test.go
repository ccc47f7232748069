package collect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func writeJob(t testing.TB, dir string, tasks ...string) evidencetest.Job {
	var job evidencetest.Job
	for _, task := range tasks {
		job.Trials = append(job.Trials, evidencetest.Trial{Task: task, Rewards: `{"reward":1}`})
	}
	clitest.Must(t, job.Write(dir))
	return job
}

// oneTrial returns a job, and the result file of its only trial.
func oneTrial(t testing.TB) (dir, result string) {
	dir = t.TempDir()
	return dir, filepath.Join(dir, writeJob(t, dir, "a").Name(0), harbor.ResultName)
}

func summarize(t testing.TB, dir string) (s *evidence.Summary, warnings []string) {
	t.Helper()
	s, err := Summarize(t.Context(), dir, Options{Warn: func(f *fault.Error) { warnings = append(warnings, f.Code) }})
	clitest.Must(t, err)
	return s, warnings
}

func TestACutResultIsAnInvalidTrial(t *testing.T) {
	dir, result := oneTrial(t)
	whole, _ := os.ReadFile(result)
	for n := len(whole) - 1; n >= 0; n -= 7 {
		clitest.Must(t, os.WriteFile(result, whole[:n], 0o644))
		if s, _ := summarize(t, dir); s.Invalid != 1 || s.Metrics["reward"] != nil || s.Trials[0].Problem == "" || s.Trials[0].Task != "a" {
			t.Fatalf("cut at %d: %+v", n, s.Totals)
		}
	}
}

func TestAResultThatIsNoPlainFileIsAnInvalidTrial(t *testing.T) {
	_, valid := oneTrial(t)
	grow := func(size int64) func(string) error {
		return func(path string) error {
			data, _ := os.ReadFile(valid)
			return os.WriteFile(path, append(data, strings.Repeat(" ", int(size)-len(data))...), 0o644)
		}
	}
	for name, create := range map[string]func(string) error{
		"link":      func(path string) error { return os.Symlink(valid, path) },
		"pipe":      func(path string) error { return unix.Mkfifo(path, 0o644) },
		"folder":    func(path string) error { return os.Mkdir(path, 0o755) },
		"too large": grow(harbor.MaxResultBytes + 1),
		"largest":   grow(harbor.MaxResultBytes),
	} {
		dir, result := oneTrial(t)
		clitest.Must(t, os.Remove(result))
		clitest.Must(t, create(result))
		if s, _ := summarize(t, dir); s.Discovered != 1 || (s.Valid == 1) != (name == "largest") {
			t.Errorf("%s: %+v", name, s.Totals)
		}
	}
}

const (
	agent = `"agent_info":{"name":"solver"},`
	step  = `{"step_name":"s","agent_result":{},"verifier_result":{"rewards":{"reward":%s}}%s}`
)

var resultFiles = map[string]string{
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":{"reward":0.5}},"new_key":1}`:                         "completed 0.5",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":{"reward":-0.0}}}`:                                    "completed 0",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":{"reward":true}}}`:                                    "candidate-quality-failed null",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":{"reward":"1"}}}`:                                     "candidate-quality-failed null",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":{"reward":1e999}}}`:                                   "candidate-quality-failed null",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":{"reward":NaN}}}`:                                     "completed-unscored null",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":null}}`:                                               "candidate-quality-failed null",
	`{` + agent + `"agent_result":{},"verifier_result":{"rewards":[1]}}`:                                                "evaluation-error null",
	`{` + agent + `"verifier_result":{"rewards":{"reward":1}}}`:                                                         "candidate-quality-failed null",
	`{"agent_info":{"name":"oracle"},"verifier_result":{"rewards":{"reward":1}}}`:                                       "completed 1",
	`{"verifier_result":{"rewards":{"reward":1}}}`:                                                                      "evaluation-error null",
	fmt.Sprintf(`{`+agent+`"step_results":[`+step+`,`+step+`]}`, "1", "", "0.5", ""):                                    "completed 0.75",
	fmt.Sprintf(`{`+agent+`"step_results":[`+step+`,`+step+`]}`, "1", "", "true", ""):                                   "candidate-quality-failed null",
	fmt.Sprintf(`{`+agent+`"step_results":[`+step+`,{}]}`, "1", ""):                                                     "evaluation-error null",
	fmt.Sprintf(`{`+agent+`"step_results":[`+step+`]}`, "1", `,"exception_info":{"exception_type":"HealthcheckError"}`): "infrastructure-error null",
}

func TestResults(t *testing.T) {
	dir, result := oneTrial(t)
	for text, want := range resultFiles {
		clitest.Must(t, os.WriteFile(result, []byte(text), 0o644))
		s, _ := summarize(t, dir)
		if score, _ := canonical.Marshal(s.Trials[0].Score.Value); fmt.Sprintf("%s %s", s.Trials[0].Status, score) != want {
			t.Errorf("%s: %s %s, want %s", text, s.Trials[0].Status, score, want)
		}
	}
}

// Any bytes in a result give one trial, in a summary that is sound when it is read back.
func FuzzResult(f *testing.F) {
	for text := range resultFiles {
		f.Add(text)
	}
	dir, result := oneTrial(f)
	f.Fuzz(func(t *testing.T, text string) {
		clitest.Must(t, os.WriteFile(result, []byte(text), 0o644))
		s, _ := summarize(t, dir)
		data, err := canonical.Marshal(s)
		clitest.Must(t, err)
		if _, err := evidence.Parse(data, "s"); err != nil || s.Discovered != 1 {
			t.Fatalf("%d trials, %v", s.Discovered, err)
		}
	})
}

func TestRequirementsThatFilesDecide(t *testing.T) {
	dir, result := oneTrial(t)
	trial := filepath.Dir(result)
	clitest.Must(t, os.Mkdir(trial+"/artifacts", 0o755))
	for _, c := range []struct{ file, text, failed string }{
		{"trial.log", "", "renderer_valid"},
		{"artifacts/manifest.json", `[{"status":"ok"},{"status":"failed"}]`, "renderer_valid"},
		{"artifacts/manifest.json", `[{"status":"ok"}]`, ""},
		{"lock.json", `{"task":{"name":"a","digest":"other"},"agent":{"name":"solver","model_name":"openai/small"}}`, "input_integrity"},
		{"lock.json", `{"task":{"name":"a","digest":"` + evidencetest.TaskDigest("a") + `"},"agent":{"name":"other"}}`, "integration_valid"},
		{"lock.json", `{`, "input_integrity integration_valid artifact_schema_valid"},
	} {
		clitest.Must(t, os.WriteFile(filepath.Join(trial, c.file), []byte(c.text), 0o644))
		if s, _ := summarize(t, dir); !slices.Equal(s.Ledger[0].Failed, strings.Fields(c.failed)) {
			t.Errorf("%s: %v failed", c.text, s.Ledger[0].Failed)
		}
	}
}

func TestAMissingTrialIsAGapWhileTheJobSaysWhatItPlanned(t *testing.T) {
	dir := t.TempDir()
	clitest.Must(t, os.RemoveAll(filepath.Join(dir, writeJob(t, dir, "a", "b").Name(1))))
	for _, c := range []struct {
		remove   string
		coverage float64
		warnings string
	}{{"config.json", 0.5, ""}, {"lock.json", 0.5, ""}, {"result.json", 1, "plan_unknown"}} {
		clitest.Must(t, os.Remove(filepath.Join(dir, c.remove)))
		if s, warnings := summarize(t, dir); s.Coverage != c.coverage || s.Complete != (c.coverage == 1) || strings.Join(warnings, " ") != c.warnings {
			t.Errorf("without %s: %+v, %v", c.remove, s.Totals, warnings)
		}
	}
}

// writeWave leaves what one Job of a run would: some trials of an execution, and their summary.
func writeWave(t *testing.T, dir, cellName string, context *identity.Context, tasks ...string) {
	writeJob(t, dir, tasks...)
	data, err := JobSummary(t.Context(), cellName, context, dir, nil)
	clitest.Must(t, err)
	clitest.Must(t, os.WriteFile(filepath.Join(dir, "summary.json"), data, 0o644))
}

func TestHowDeepARunMayLie(t *testing.T) {
	top := t.TempDir()
	writeWave(t, top+"/out/runs/r/controller/results/exec-1", "solver", evidencetest.Spec("1", "a").Context(), "a")
	summarize(t, top+"/out")
	if _, err := Summarize(t.Context(), top, Options{}); fault.CodeOf(err) != "no_results" {
		t.Errorf("from one level higher: %v", err)
	}
}

func TestARunOfSeveralWaves(t *testing.T) {
	run := filepath.Join(t.TempDir(), "results") // the name that a Job's own folder has too
	context, early := evidencetest.Spec("1", "a", "b").Context(), evidencetest.Spec("1", "a", "b")
	early.Runtime.HarborVersion = ""
	writeWave(t, run+"/wave-0/results/exec-1", "solver", early.Context())
	writeWave(t, run+"/wave-1/results/exec-1", "solver", context, "a")
	writeWave(t, run+"/wave-2/results/exec-1", "solver", context, "b")
	writeJob(t, run+"/wave-2/attempt-1/calls/results/exec-1", "b")
	for range 2 {
		if written, err := MergeRun(t.Context(), run); err != nil || !slices.Equal(written, []string{"summaries/solver.json", "summary.json"}) {
			t.Fatalf("%v, %v", written, err)
		}
	}
	s, warnings := summarize(t, run)
	fresh, _ := canonical.MarshalLine(s)
	if merged, _ := os.ReadFile(run + "/summary.json"); string(merged) != string(fresh) || !s.Complete || warnings != nil {
		t.Errorf("merged: %sfresh: %s%v", merged, fresh, warnings)
	}
	if _, err := Show(t.Context(), run, s.Trials[1].Criteria[0].Ref, Options{}); err != nil {
		t.Error(err)
	}

	clitest.Must(t, os.Remove(run+"/wave-1/results/exec-1/a__0000000/result.json"))
	var warned []string
	given := Options{Context: context, Warn: func(f *fault.Error) { warned = append(warned, f.Code) }}
	if _, err := Summarize(t.Context(), run, given); err != nil || !slices.Equal(warned, []string{"results_changed"}) {
		t.Errorf("with a context given: %v, %v", warned, err)
	}
	if s, warnings := summarize(t, run); s.Coverage != 0.5 || !slices.Equal(warnings, []string{"results_changed"}) {
		t.Errorf("after a loss: %v, %v", s.Coverage, warnings)
	}

	clitest.Must(t, os.Truncate(run+"/wave-1/results/exec-1/summary.json", 40))
	clitest.Must(t, os.Mkdir(run+"/.hfpipe-summary-KILLED2345", 0o700))
	_, err := MergeRun(t.Context(), run)
	if left, _ := filepath.Glob(run + "/.*"); err != nil || left != nil {
		t.Errorf("after a Job and a merge were killed: %v, %v", err, left)
	}
	if s, _ := summarize(t, run); s.Complete || s.Valid != 1 {
		t.Errorf("a cut summary was not written: %+v", s.Totals)
	}

	writeWave(t, run+"/wave-1/results/exec-2", "other", evidencetest.Spec("2", "a", "b").Context(), "a")
	if _, err := Summarize(t.Context(), run, Options{}); fault.KindOf(err) != fault.Misuse {
		t.Errorf("two cells: %v", err)
	}
	if s, err := Summarize(t.Context(), run, Options{Cell: "other"}); err != nil || s.Context.Candidate.Version != "2" {
		t.Errorf("one of two cells: %v", err)
	}

	writeWave(t, run+"/wave-1/results/exec-3", "../escape", context, "a")
	if _, err := MergeRun(t.Context(), run); fault.CodeOf(err) != "summary_invalid" {
		t.Errorf("a path for a name: %v", err)
	}
}
