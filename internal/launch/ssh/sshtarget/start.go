package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshhost"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// abandonTimeout outlasts the host's own limit for a teardown.
const abandonTimeout = 80 * time.Second

// checkScripts finds, before any connection, what would stop a script from running or put a secret into the record.
func (t *target) checkScripts() error {
	secrets, err := t.scriptSecrets()
	if err != nil {
		return err
	}
	var known []secretscan.Secret
	for _, name := range t.options.PrepareEnv {
		known = append(known, secretscan.Secret{Name: name, Value: strings.TrimSpace(secrets[name])})
	}
	var faults fault.List
	space := sshhost.Root(t.session.Root).Workspace(t.run.RunID, t.repository)
	for flag, script := range map[string]string{"--prepare": t.options.Prepare, "--cleanup": t.options.Cleanup} {
		_, err := space.Expand(flag, script)
		if unresolved, ok := errors.AsType[*fault.List](err); ok {
			faults.Merge(unresolved)
		}
		for _, found := range secretscan.New(known).Scan([]byte(script)) {
			faults.Add(fault.Reject("secret_found", "the script holds the value of %s", cmp.Or(found.Name, "a private key")).At(flag).
				WithHint("a script is stored with the run: read the value from a variable of --prepare-env"))
		}
	}
	return faults.Err()
}

// scriptSecrets reads the variables of --prepare-env, which no record holds.
func (t *target) scriptSecrets() (launch.Secrets, error) {
	secrets := launch.Secrets{}
	for _, name := range t.options.PrepareEnv {
		value, set := os.LookupEnv(name)
		if !set {
			return nil, fault.Reject("secret_missing", "the run's scripts need %s, which is not set", name).
				WithHint("export it: the values of --prepare-env are never stored")
		}
		if value != "" && secretscan.IsGitToken(strings.TrimSpace(value), os.Getenv) {
			return nil, gitCredential(name)
		}
		secrets[name] = value
	}
	return secrets, nil
}

func (t *target) script(text string, timeout time.Duration) (sshhost.ScriptOrder, error) {
	secrets, err := t.scriptSecrets()
	return sshhost.ScriptOrder{RunID: t.run.RunID, Repository: t.repository, Text: text, Secrets: secrets, Timeout: timeout}, err
}

func (t *target) prepareOrder() (sshhost.ScriptOrder, error) {
	return t.script(cmp.Or(t.options.Prepare, workspace.DefaultPrepare), duration(t.options.PrepareTimeoutSeconds, defaultPrepareTimeout))
}

func (t *target) Start(ctx context.Context, request plan.Job, secrets launch.Secrets) (_ launch.Job, err error) {
	order := sshhost.StartOrder{Request: request, Secrets: secrets, ReadyTimeout: duration(t.options.ReadyTimeoutSeconds, defaultReadyTimeout)}
	if order.Prepare, err = t.prepareOrder(); err != nil {
		return launch.Job{}, err
	}
	return callPreparing(ctx, t, sshhost.Start, order)
}

func (t *target) PreparesMachine() bool { return t.options.Prepare != "" }

func (t *target) Doctor(ctx context.Context, exam launch.Exam) (_ launch.Diagnosis, err error) {
	t.session.LeaveNothing = exam.LeaveNothing
	order := sshhost.DoctorOrder{Exam: exam}
	if !exam.AfterPrepare {
		return sshhost.Doctor.Ask(ctx, t.session, order)
	}
	if order.Prepare, err = t.prepareOrder(); err != nil {
		return launch.Diagnosis{}, err
	}
	return callPreparing(ctx, t, sshhost.Doctor, order)
}

// callPreparing makes a call that may run the prepare script, and so is never repeated.
func callPreparing[In, Out any](ctx context.Context, t *target, method sshlink.Method[In, Out], order In) (out Out, err error) {
	err = t.session.Once(ctx, func(link *sshlink.Link) (err error) {
		if out, err = method.Call(ctx, link, order, nil, stepNotes{t}); err != nil && errors.Is(err, ctx.Err()) {
			t.abandon(ctx, link)
		}
		return err
	})
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Code == "prepare_timeout" {
		f.Hint = "raise --prepare-timeout"
	}
	return out, err
}

// abandon tells the host that the start was cancelled, which it cannot tell from a lost connection.
// It warns of how the start ended, since an interrupted command prints no error.
func (t *target) abandon(ctx context.Context, link *sshlink.Link) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTimeout)
	defer cancel()
	_, err := sshhost.Abandon.Call(ctx, link, t.run.RunID, nil, nil)
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Code != "io" {
		t.run.Warn(f)
	}
}

// stepNotes shows the lines in which the host says what it is doing.
type stepNotes struct{ t *target }

func (s stepNotes) Write(line []byte) (int, error) {
	s.t.run.Note("ssh_step", "%s: %s", s.t.session.Host, strings.TrimSpace(string(line)))
	return len(line), nil
}

// Cleanup runs the cleanup script, even if ctx has ended.
func (t *target) Cleanup(ctx context.Context) error {
	if t.options.Cleanup == "" {
		return nil
	}
	order, err := t.script(t.options.Cleanup, cleanupTimeout)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // the host keeps the limit, and ssh notices a host that is gone
	return t.session.Once(ctx, func(link *sshlink.Link) error {
		_, err := sshhost.Cleanup.Call(ctx, link, order, nil, nil)
		return err
	})
}
