// Package sshtarget is the target that runs a Job on a machine of the user's, in a prepared workspace.
//
// It makes one connection, through [sshlink], to an agent, [sshhost], which does on that machine what the local target
// does here. A start that fails leaves no controller and no process, and the next one is not hindered by it.
// A Job outlives the connection. What only reads or stops is tried once more on a new connection if the old one is lost.
package sshtarget

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshhost"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshlink"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/launch/toolkit"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const maxQuickLosses = 4

var architectures = map[string]string{"Linux x86_64": "amd64", "Linux aarch64": "arm64", "Linux arm64": "arm64"}

type target struct {
	run        *launch.Run
	address    sshlink.Address
	options    Options
	repository workspace.Repository
	staged     bool // the host has the run's input and bundle

	mu       sync.Mutex // guards the rest
	client   *sshlink.Client
	link     *sshlink.Link
	hasAgent bool
}

// Open is a [launch.Opener].
func Open(_ context.Context, run *launch.Run) (launch.Target, error) {
	t := &target{run: run}
	var err error
	if t.address, err = sshlink.ParseAddress(run.Target); err != nil {
		return nil, err
	}
	if t.options, err = parseOptions(run.Options); err != nil {
		return nil, err
	}
	if t.repository, err = t.options.repository(run.Requests[0].SourceLock.Source, run.Mirror); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *target) root() sshhost.Root { return sshhost.Root(t.address.Root) }

// uri returns a path of the host in the form of a target.
func (t *target) uri(path string) string {
	address := t.address
	address.Root = path
	return address.String()
}

func (t *target) Output() string { return t.uri(t.root().Machine().Results(t.run.RunID)) }

func (t *target) Check(ctx context.Context) error {
	if err := t.checkScripts(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.configure(ctx)
}

func (t *target) configure(ctx context.Context) (err error) {
	if t.client == nil {
		environ := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, plan.SecretVariable("")) })
		t.client, err = sshlink.NewClient(ctx, t.address, t.options.SSHConfig, environ)
	}
	return err
}

// dial leaves a link to a machine that can run a toolkit, or none.
func (t *target) dial(ctx context.Context) error {
	if t.link != nil {
		return nil
	}
	if err := t.configure(ctx); err != nil {
		return err
	}
	link, err := t.client.Dial(ctx)
	if err != nil {
		return err
	}
	if architectures[link.Platform] == "" {
		link.Close()
		return fault.Reject("platform_unsupported", "the host is %q", link.Platform).At(t.address.Host).WithHint("a Job runs on Linux, on amd64 or arm64")
	}
	t.link, t.hasAgent = link, false
	return nil
}

func (t *target) Arch(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.dial(ctx); err != nil {
		return "", err
	}
	return architectures[t.link.Platform], nil
}

// agent returns the link with its agent running, and whether that was so before.
func (t *target) agent(ctx context.Context) (link *sshlink.Link, reused bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.dial(ctx); err != nil || t.hasAgent && t.link != nil {
		return t.link, err == nil, err
	}
	kit := sshlink.Toolkit{Store: t.run.Store, Key: toolkit.Key(t.run.Toolkit), SHA256: t.run.Toolkit, Progress: t.run.Progress}
	if err := t.link.StartAgent(ctx, kit); err != nil {
		t.link = nil
		return nil, false, err
	}
	t.hasAgent = true
	return t.link, false, nil
}

// once calls use with the link, and forgets a link that was lost meanwhile. again says whether another link may do better.
func (t *target) once(ctx context.Context, use func(*sshlink.Link) error) (again bool, err error) {
	link, reused, err := t.agent(ctx)
	if err != nil {
		return false, err
	}
	if err = use(link); fault.CodeOf(err) != sshlink.CodeLost {
		return false, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.link == link {
		t.link = nil
	}
	return reused, err
}

// repeatable is once for what does no harm when it is done twice.
func (t *target) repeatable(ctx context.Context, use func(*sshlink.Link) error) error {
	again, err := t.once(ctx, use)
	if again {
		t.run.Note("ssh_reconnect", "the connection to %s was lost; connecting again", t.address.Host)
		_, err = t.once(ctx, use)
	}
	return err
}

func ask[In, Out any](ctx context.Context, t *target, method sshlink.Method[In, Out], in In) (out Out, err error) {
	err = t.repeatable(ctx, func(link *sshlink.Link) (err error) {
		out, err = method.Call(ctx, link, in, nil, nil)
		return err
	})
	return out, err
}

func (t *target) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.link != nil {
		t.link.Close()
		t.link = nil
	}
	return nil
}

func (t *target) Preview(_ context.Context, requests []plan.Job) (preview launch.Preview, _ error) {
	for _, request := range requests {
		mounts := t.root().Machine().Mounts(request)
		for i := range mounts {
			mounts[i].Source = t.uri(mounts[i].Source)
		}
		preview.Jobs = append(preview.Jobs, launch.JobPreview{Mounts: mounts})
	}
	return preview, nil
}

func (t *target) List(ctx context.Context) ([]launch.Job, error) {
	return ask(ctx, t, sshhost.List, t.run.RunID)
}

func (t *target) Cancel(ctx context.Context, id string) error {
	_, err := ask(ctx, t, sshhost.Cancel, sshhost.JobName{RunID: t.run.RunID, ID: id})
	return err
}

func (t *target) StopStart(ctx context.Context) error {
	_, err := ask(ctx, t, sshhost.StopStart, t.run.RunID)
	return err
}

func (t *target) Forget(ctx context.Context) error {
	_, err := ask(ctx, t, sshhost.Forget, t.run.RunID)
	return err
}

func (t *target) ReadOutput(ctx context.Context, name string) ([]byte, error) {
	output, err := ask(ctx, t, sshhost.ReadOutput, name)
	if err == nil && !output.Found {
		err = objects.NotFound(name)
	}
	return output.Data, err
}

// Logs goes on where it was after a lost connection, unless several in a row are lost at once.
func (t *target) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	shown := &counter{out: w}
	for losses := 1; ; losses++ {
		began := time.Now()
		order := sshhost.LogOrder{JobName: sshhost.JobName{RunID: t.run.RunID, ID: id}, Offset: shown.bytes, Follow: follow}
		_, err := t.once(ctx, func(link *sshlink.Link) error {
			_, err := sshhost.Logs.Call(ctx, link, order, nil, shown)
			return err
		})
		if time.Since(began) > time.Minute {
			losses = 1
		}
		if fault.CodeOf(err) != sshlink.CodeLost || losses == maxQuickLosses {
			return err
		}
	}
}

type counter struct {
	out   io.Writer
	bytes int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	c.bytes += int64(n)
	return n, err
}
