package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Doctor says whether a target's machine can run a Job, and writes nothing.
// Without an input package it asks whether the machine can run trials at all.
func (l *Launcher) Doctor(ctx context.Context, store objects.Store, d runstore.Draft) (*runreport.Doctor, error) {
	run, err := d.Rehearse()
	if err != nil {
		return nil, err
	}
	record := run.Record
	h, err := l.open(ctx, store, record, true)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	h.planned = run.Plan
	examiner, ok := h.target.(launch.Examiner)
	if !ok {
		return nil, fault.Usage("the machine of the target %s exists only while a Job runs", d.Target).
			WithHint("hf-run submit --dry-run makes the checks that need none")
	}
	report := &runreport.Doctor{Target: d.Target, Secrets: []runreport.SecretUse{}}
	if report.Report, err = h.diagnose(ctx, examiner, launch.Exam{LeaveNothing: true}); err != nil {
		return nil, err
	}
	if examiner.PreparesMachine() {
		report.Warnings = append(report.Warnings, checkup.Finding{Code: "not_prepared", Message: "the --prepare script was not run, and may mend some problems"})
	}
	problems := faultsOf(h.checkPrograms())
	if len(record.Requests) > 0 {
		problems = append(problems, faultsOf(l.secretSource().CheckOwn(record.Requests))...)
		secrets, err := l.secretSource().Read(record.Requests, false)
		report.Secrets, problems = l.secretUses(record.Requests, secrets), append(problems, faultsOf(err)...)
	}
	for _, f := range problems {
		report.Problems = append(report.Problems, checkup.Finding{Code: f.Code, Message: f.Error(), Hint: f.Hint})
	}
	report.Ready = len(report.Problems) == 0
	return report, nil
}

// moment is when a submit examines the machine: before it writes anything, unless a script of the user's prepares the machine.
type moment int

const (
	beforePrepare moment = iota
	afterPrepare
	rehearsal // beforePrepare, in a dry run
)

// examine refuses a machine that cannot run the Jobs, if this is the moment to ask.
func (h *Handle) examine(ctx context.Context, at moment) error {
	if at != afterPrepare {
		if err := h.checkPrograms(); err != nil {
			return err
		}
	}
	first := h.run.Requests[0]
	examiner, ok := h.target.(launch.Examiner)
	if !ok || first.LoadOnly || first.Command[0] != runstore.Entrypoint || examiner.PreparesMachine() != (at == afterPrepare) {
		return nil
	}
	report, err := h.diagnose(ctx, examiner, launch.Exam{AfterPrepare: at == afterPrepare, LeaveNothing: at == rehearsal})
	if err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		h.Warn(warning.Fault())
	}
	var faults fault.List
	for _, problem := range report.Problems {
		faults.Add(problem.Fault())
	}
	return faults.Err()
}

func (h *Handle) diagnose(ctx context.Context, examiner launch.Examiner, exam launch.Exam) (report checkup.Report, err error) {
	if len(h.run.Requests) > 0 {
		run, err := h.plan(ctx)
		if err != nil {
			return report, err
		}
		exam.Args, exam.Environment = []string{"-"}, h.run.Requests[0].Environment
		if exam.Stdin, err = json.Marshal(run.Checkup(exam.Environment[environmentVariable])); err != nil {
			return report, err
		}
	}
	diagnosis, err := examiner.Doctor(ctx, exam)
	if err != nil {
		return report, err
	}
	if json.Unmarshal(diagnosis.Stdout, &report) != nil || !report.Ready && len(report.Problems) == 0 {
		said := cmp.Or(redact.Last(strings.TrimSpace(redact.Patterns(string(diagnosis.Stderr))), 5, 1000), "nothing")
		return report, fault.Env("doctor_failed", "hf-harbor doctor exited with %d and gave no report; it said: %s", diagnosis.ExitCode, said)
	}
	return report, nil
}

// checkPrograms refuses an install that lacks what a Job on this machine runs, as after `go install`, which builds no script.
// Another machine gets a toolkit, which is checked when it is packed.
func (h *Handle) checkPrograms() error {
	kind, _ := targetkind.Of(h.run.Target)
	if kind != targetkind.Local && kind != targetkind.Slurm || len(h.run.Requests) > 0 && h.run.Requests[0].Command[0] != runstore.Entrypoint {
		return nil
	}
	var missing []string
	for _, name := range []string{runstore.Entrypoint, "hf-plan", "hf-verify", "hf-extract", "hf-harbor"} {
		if !h.HasProgram(name) {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fault.Reject("install_incomplete", "a Job needs %s, and would find none beside hf-launch or on PATH", strings.Join(missing, ", ")).
		WithHint("install hfpipe whole, with `make install` or from a release archive; `go install` leaves out the scripts")
}

// IsInstalled reports whether a Job on this machine finds a program.
func IsInstalled(name string) bool {
	dir, _ := toolpack.ProgramDir()
	_, beside := exec.LookPath(filepath.Join(dir, name))
	_, onPath := exec.LookPath(name)
	return beside == nil || onPath == nil
}
