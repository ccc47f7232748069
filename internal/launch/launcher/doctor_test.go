package launcher

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// machine is a target that has no engine.
type machine struct {
	*service
	prepares bool
	exams    []launch.Exam
}

func (m *machine) PreparesMachine() bool { return m.prepares }

func (m *machine) Doctor(_ context.Context, exam launch.Exam) (launch.Diagnosis, error) {
	m.exams = append(m.exams, exam)
	report, err := json.Marshal(checkup.Report{Problems: []checkup.Finding{{Code: "no_engine", Message: "no engine answers"}}})
	return launch.Diagnosis{Stdout: report, ExitCode: 1}, err
}

func TestWhenASubmitExaminesTheMachine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change           func(*fixture, *machine)
		refused, written bool
	}{
		"before any write":        {func(*fixture, *machine) {}, true, false},
		"after a prepare script":  {func(_ *fixture, m *machine) { m.prepares = true }, true, true},
		"not if it only loads":    {func(f *fixture, _ *machine) { f.planWith(twoWaves, plan.Options{RunID: "run", LoadOnly: true}) }, false, true},
		"not when it adopts":      {func(f *fixture, _ *machine) { f.started() }, false, true},
		"not for another program": {func(f *fixture, _ *machine) { f.Requests[0].Command = []string{"mine"} }, false, true},
	} {
		f := newFixture(t)
		m := &machine{service: f.service}
		c.change(f, m)
		f.target = m
		_, err := f.submit()
		if (err != nil) != c.refused || (len(f.service.jobs) == 0) != c.refused || (len(f.stored()) > 0) != c.written ||
			c.refused && (len(m.exams) != 1 || m.exams[0].AfterPrepare != m.prepares) {
			t.Errorf("%s: got %v after the exams %+v, and the store has %q", name, err, m.exams, f.stored())
		}
	}
}

func TestDoctorAndADryRunReportEveryProblem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	m := &machine{service: f.service}
	f.target, f.environ = m, nil
	report, err := f.Doctor(t.Context(), f.store, f.Draft)
	if f.must(err); report.Ready || len(report.Problems) != 2 || report.Problems[1].Code != "secret_missing" {
		t.Errorf("got %+v", report)
	}
	var asked checkup.Request
	if f.must(json.Unmarshal(m.exams[0].Stdin, &asked)); asked.Environment != "docker" {
		t.Errorf("the machine was asked %+v", asked)
	}
	_, err = f.DryRun(t.Context(), f.Submission)
	if f.must(err); f.count("no_engine") != 1 || !m.exams[1].LeaveNothing || len(f.stored()) > 0 {
		t.Errorf("the dry run said %q after the exam %+v", f.reported.codes, m.exams[1])
	}
}
