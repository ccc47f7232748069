package evidence

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// operator has the example policy as policy.json, and a Docker that only tells its version.
type operator struct {
	*launchtest.Operator
	t *testing.T
}

func newOperator(t *testing.T) operator {
	t.Parallel()
	clitest.Bin(t, "hf-evidence", "hf-gate")
	o := operator{launchtest.New(t), t}
	o.sh(`cp "$1" policy.json; printf '#!/bin/sh\necho Docker version 27.1.1, build 6312585\n' | install -m 755 /dev/stdin "$(dirname "$(command -v harbor)")/docker"`,
		filepath.Join(clitest.Root(), "examples", "policy.json"))
	return o
}

func (o operator) sh(script string, args ...string) string {
	o.t.Helper()
	return o.Must("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
}

func (o operator) runInto(dir, manifest string, want launch.State) {
	o.t.Helper()
	run := o.Submit(manifest).RunID
	o.Wait(run, want)
	o.Must("hf-run", "fetch", run, dir)
}

func (o operator) gate(arguments, exit string) gate.Report {
	o.t.Helper()
	return launchtest.Decode[gate.Report](o.t, "gate-report", o.sh(`hf-gate --policy policy.json `+arguments+` && code=0 || code=$?; [ $code = `+exit+` ]`))
}

func TestTheSkillsCommandsRun(t *testing.T) {
	o := newOperator(t)
	clitest.Need(t, "jq")
	manifest := func(edits ...string) string { return o.Manifest(source.Directory, plan.NoInference, edits...) }
	o.runInto("archive/july", manifest("name: oracle", "name: nop", "{name: directory}", "{name: july}"), launch.Succeeded)
	o.Must("mv", manifest(), "run.yaml")

	skill, err := os.ReadFile(filepath.Join(clitest.Root(), ".agents", "skills", "hfpipe", "SKILL.md"))
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(skill, -1) {
		script.Write(block[1])
	}
	out := o.sh(script.String())
	if !regexp.MustCompile(`(?s)"state":"succeeded".*"n_trials":1,.*"n_trials":3,.*"kind":"trial".*### PROMOTE`).MatchString(out) {
		t.Errorf("the commands printed:\n%s", out)
	}
	if calls := len(o.Harbor.Calls(t)); calls != 3 {
		t.Errorf("Harbor ran %d times, want once each for the baseline, the one task and the full run", calls)
	}
}

func TestTwoFetchedRunsOfSeveralWavesAreGated(t *testing.T) {
	o := newOperator(t)
	o.SetFaults(control.Fault{Kind: control.RewardZero, Task: "hello"}, control.Fault{Kind: control.Exception, Task: "primes", Times: 1})
	o.runInto("old", o.Manifest(source.Directory, plan.Endpoint), launch.Succeeded)
	o.SetFaults()
	o.runInto("new", o.Manifest(source.Directory, plan.Endpoint, "2026.7.2", "2026.8.1"), launch.Succeeded)

	// The merged summary is what the trials give, and a try that was repeated does not count.
	s := launchtest.Decode[evidence.Summary](t, "evidence-summary", o.sh(`hf-evidence old 2>&1 | cmp - old/summary.json; cat old/summaries/small.l40s.openclaw.json`))
	c := s.Context
	if !s.Complete || s.Discovered != launchtest.Trials || c.Dataset.SourceLock == nil || c.Model.Model != "acme/small-model" ||
		c.Runtime.HarborVersion != "0.22.0" || c.Environment.Controller != "local" || c.Environment.Docker.Version != "27.1.1" {
		t.Errorf("%+v in %+v", s.Totals, c)
	}
	if r := o.gate("old/summary.json new/summary.json", "0"); len(r.Improved) != 1 || r.Improved[0].Task != "hello" {
		t.Errorf("%+v", r)
	}
	if r := o.gate("new/summary.json old/summary.json", "4"); !r.Comparable || r.Reasons[0].Code != "PRIMARY_METRIC_BELOW_DELTA" {
		t.Errorf("%+v", r)
	}
}

func TestTheCellsOfOneRunAreGated(t *testing.T) {
	o := newOperator(t)
	o.runInto("results", o.Manifest(source.Git, plan.NoInference, "agents: [", "agents: [{id: idle, name: nop}, "), launch.Succeeded)
	o.sh(`[ ! -e results/summary.json ]; hf-evidence results --cell idle | cmp - results/summaries/idle.json`)
	if r := o.gate("--vary agent results/summaries/idle.json results/summaries/oracle.json", "0"); r.Deltas["reward"] != 1 {
		t.Errorf("%+v", r)
	}
}

func TestAFailedRunHasASummaryThatCannotPromote(t *testing.T) {
	o := newOperator(t)
	o.SetFaults(control.Fault{Kind: control.Exception, Task: "primes"})
	o.runInto("results", o.Manifest(source.Directory, plan.Provider), launch.Failed)
	s := launchtest.Decode[evidence.Summary](t, "evidence-summary", o.sh(`cat results/summary.json`))
	if s.Valid != 2 || s.Infrastructure != 1 || s.Trials[0].Score.Value != nil || s.Context.Stack.Judge.Model != "judge-model" {
		t.Errorf("%+v with the judge %+v", s.Totals, s.Context.Stack.Judge)
	}
	reasons := o.gate("results/summary.json results/summary.json", "4").Reasons
	if !slices.ContainsFunc(reasons, func(r gate.Reason) bool { return r.Code == "INFRASTRUCTURE_EXCEPTION_PRESENT" }) {
		t.Errorf("rejected only for %v", reasons)
	}
}
