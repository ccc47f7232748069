// Package sshtarget is the target that runs a Job on a machine of the user's, in a prepared workspace.
//
// It makes one connection, through [sshlink], to an agent, [sshhost], which does on that machine what the local target
// does here. Agent and Job are the programs of this install, whichever release recorded the run.
// A start that fails leaves no controller and no process, and the next one is not hindered by it.
// A Job outlives the connection. What only reads, copies or stops goes on over a new connection if the old one is lost.
package sshtarget

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshhost"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/objects/sshstore"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

type target struct {
	launch.StoredOutput
	run        *launch.Run
	session    *sshlink.Session
	machine    local.Machine
	options    Options
	repository workspace.Repository
}

// Open is a [launch.Opener].
func Open(_ context.Context, run *launch.Run) (launch.Target, error) {
	address, err := sshlink.ParseAddress(run.Target)
	if err != nil {
		return nil, err
	}
	t := &target{run: run, machine: sshhost.Root(address.Root).Machine()}
	if t.options, err = parseOptions(run.Options); err != nil {
		return nil, err
	}
	if len(run.Requests) > 0 {
		if t.repository, err = t.options.repository(run.Requests[0].SourceLock.Source, run.Mirror); err != nil {
			return nil, err
		}
	}
	policy, err := retry.FromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	t.session = &sshlink.Session{Address: address, Config: t.options.SSHConfig, Retry: policy.Reporting(run.Warn), Progress: run.Progress}
	t.StoredOutput = launch.StoredOutput{Volume: sshstore.On(t.session, t.machine.Output()), RunID: run.RunID}
	return t, nil
}

func (t *target) Arch(context.Context) (string, error) { return "", nil }
func (t *target) Timing() launch.Timing                { return launch.Timing{MaxPoll: 250 * time.Millisecond} }

func (t *target) Check(ctx context.Context) error {
	if err := t.checkScripts(); err != nil {
		return err
	}
	return t.session.Configure(ctx)
}

func (t *target) Close() error {
	t.session.Close()
	return nil
}

func (t *target) Preview(_ context.Context, requests []plan.Job) (launch.Preview, error) {
	return t.machine.Preview(requests, t.session.At), nil
}

func (t *target) Stage(ctx context.Context, requests []plan.Job) error {
	return local.CopyVolumes(ctx, t.run, sshstore.On(t.session, string(t.machine)), requests)
}

func (t *target) List(ctx context.Context) ([]launch.Job, error) {
	return sshhost.List.Ask(ctx, t.session, t.RunID)
}

func (t *target) Cancel(ctx context.Context, id string) error {
	_, err := sshhost.Cancel.Ask(ctx, t.session, sshhost.JobName{RunID: t.RunID, ID: id})
	return err
}

func (t *target) StopStart(ctx context.Context) error {
	_, err := sshhost.StopStart.Ask(ctx, t.session, t.RunID)
	return err
}

func (t *target) Forget(ctx context.Context) error {
	_, err := sshhost.Forget.Ask(ctx, t.session, t.RunID)
	return err
}

func (t *target) Collect(ctx context.Context, opts launch.CollectOptions) ([]launch.Leftover, error) {
	t.session.LeaveNothing = true // a host that was cleared does not get a toolkit back
	found, err := sshhost.Collect.Ask(ctx, t.session, opts)
	for i := range found {
		found[i].URI = t.session.At(found[i].URI)
	}
	return found, err
}

// Logs goes on where it was after a lost connection.
func (t *target) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	var shown meter.Count
	return t.session.Resume(ctx, func() int64 { return int64(shown) }, func(link *sshlink.Link) error {
		order := sshhost.LogOrder{JobName: sshhost.JobName{RunID: t.RunID, ID: id}, Offset: int64(shown), Follow: follow}
		_, err := sshhost.Logs.Call(ctx, link, order, nil, io.MultiWriter(w, &shown))
		return err
	})
}
