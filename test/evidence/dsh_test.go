package evidence

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

// onPurpose has our one reason, or none, for each pair on which the gates differ. The manual lists them.
var onPurpose = map[string]string{
	"two-tenths three-tenths tenth": "",
	"base sloppy few-errors":        "NON_REGRESSION_FAILED",
	"base abstains default":         "PRIMARY_METRIC_MISSING",
	"base patient default":          "EVALUATION_SETTINGS_MISMATCH",
	"base edited-scores default":    "JOB_BUNDLE_INTEGRITY_FAILED",
}

// dshProject has harbor-dsh-evolution run its jobs, without a network, and returns the project's folder.
func dshProject(t *testing.T) string {
	python := os.Getenv("HFPIPE_TEST_DSH_PYTHON")
	if python == "" {
		clitest.Skip(t, "HFPIPE_TEST_DSH_PYTHON names no Python that has harbor-dsh-evolution 0.10.4")
	}
	dir, peer := t.TempDir(), filepath.Join(clitest.Root(), "test", "evidence", "testdata", "peer")
	run := exec.Command(clitest.Need(t, "bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", python, filepath.Join(peer, "dsh_jobs.py"))
	run.Dir = dir
	run.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "PYTHONPATH=" + peer, "PYTHONDONTWRITEBYTECODE=1"}, harbortest.QuietEnv...)
	if out, err := run.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir
}

// decoder runs a shell script in the project, and decodes the JSON that it prints.
type decoder func(t *testing.T, v any, script string)

func TestParityWithHarborDSHEvolution(t *testing.T) {
	t.Parallel()
	bin, dir := clitest.Bin(t, "hf-evidence", "hf-gate"), dshProject(t)
	decode := func(t *testing.T, v any, script string) {
		t.Helper()
		var stderr bytes.Buffer
		run := exec.Command("sh", "-c", script)
		run.Dir, run.Env, run.Stderr = dir, []string{"PATH=" + bin + ":" + os.Getenv("PATH")}, &stderr
		out, _ := run.Output() // the gate's exit code follows its report
		if err := json.Unmarshal(out, v); err != nil || stderr.Len() > 0 {
			t.Fatalf("%s: %v\n%s", script, err, &stderr)
		}
	}
	t.Run("decisions", decoder(decode).compareDecisions)
	t.Run("scores", decoder(decode).compareScores)
	t.Run("files", decoder(decode).readFilesOneByOne)
}

func (decode decoder) compareDecisions(t *testing.T) {
	var verdicts []struct {
		Baseline, Candidate, Policy, Decision string
		Codes                                 []string
	}
	decode(t, &verdicts, "cat verdicts.json")
	promoted, differing := 0, 0
	for _, theirs := range verdicts {
		var ours gate.Report
		decode(t, &ours, "hf-gate --policy policies/"+theirs.Policy+".json jobs/"+theirs.Baseline+" jobs/"+theirs.Candidate)
		pair := strings.Join([]string{theirs.Baseline, theirs.Candidate, theirs.Policy}, " ")
		if reason, differs := onPurpose[pair]; differs {
			if differing++; ours.Decision == theirs.Decision || reason != "" && ours.Reasons[0].Code != reason {
				t.Errorf("%s: theirs is %s, and ours %s for %v", pair, theirs.Decision, ours.Decision, ours.Reasons)
			}
			continue
		}
		if ours.Decision == gate.Promote {
			promoted++
		}
		sameReason := slices.ContainsFunc(ours.Reasons, func(r gate.Reason) bool {
			return slices.Contains(theirs.Codes, r.Code) || r.Code == "EVALUATION_SETTINGS_MISMATCH" && slices.Contains(theirs.Codes, "EVALUATION_SPEC_MISMATCH")
		})
		if ours.Decision != theirs.Decision || ours.Decision == gate.Reject && !sameReason {
			t.Errorf("%s: theirs is %s for %v, and ours %s for %v", pair, theirs.Decision, theirs.Codes, ours.Decision, ours.Reasons)
		}
	}
	if promoted < 5 || differing != len(onPurpose) {
		t.Errorf("of %d pairs, both promoted %d, and %d differ on purpose", len(verdicts), promoted, differing)
	}
}

func (decode decoder) compareScores(t *testing.T) {
	for _, job := range []string{"better", "abstains", "unscored", "crashes", "three-tenths"} {
		var ours evidence.Summary
		var theirs struct {
			Metrics map[string]float64
			Valid   int `json:"n_valid_scores"`
		}
		decode(t, &ours, "hf-evidence jobs/"+job+"/evaluation-summary.json | hf-evidence")
		decode(t, &theirs, "cat jobs/"+job+"/evaluation-summary.json")
		for metric, mean := range ours.Metrics {
			if want, has := theirs.Metrics[metric]; has != (mean != nil) || has && *mean != want || ours.Valid != theirs.Valid {
				t.Errorf("%s of %s: ours is %v over %d trials, and theirs %+v", metric, job, mean, ours.Valid, theirs)
			}
		}
		if quality := ours.Trials[0].Criteria[1]; job == "better" && (quality.Reason != "The answer has quality 1.0." || !slices.Equal(quality.Cites, []string{"answer"})) {
			t.Errorf("got %+v", quality)
		}
	}
}

// Without the plugin's files its tasks still give their scores, and its stack, contract and context can be given by hand.
func (decode decoder) readFilesOneByOne(t *testing.T) {
	var plain, stacked evidence.Summary
	decode(t, &plain, "mkdir plain && cp -R jobs/worse/*__* jobs/worse/lock.json plain && hf-evidence plain")
	decode(t, &stacked, "S=.harbor/evaluation-stack.yml; hf-evidence context plain --stack $S | hf-evidence plain --context - --contract $S")
	if *plain.Metrics["reward"] != 0 || plain.Valid != 2 || stacked.Contract.ID != "answers" || stacked.Context.Settings["stack.rubric"] == "" {
		t.Errorf("got %+v, and with the stack %+v", plain.Totals, stacked.Context)
	}
	var edited evidence.Summary
	decode(t, &edited.Context, "echo >> evaluators/default/evaluator.py; hf-evidence context plain --stack .harbor/evaluation-stack.yml")
	if edited.Context.Stack.Components["evaluator"] == stacked.Context.Stack.Components["evaluator"] {
		t.Error("an edit of the evaluator's code went unseen")
	}
	decode(t, &edited, "J=jobs/worse; hf-evidence $J --context $J/evaluation-context.json")
	decode(t, &edited, "J=jobs/worse; hf-evidence context plain --stack $J/evaluation-stack-manifest.json | hf-evidence plain --context - --contract $J/evaluation-contract.json")
}
