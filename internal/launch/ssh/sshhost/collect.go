package sshhost

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/objects/sshstore"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
)

func (h *host) collect(ctx context.Context, opts launch.CollectOptions, _ sshlink.Stream) ([]launch.Leftover, error) {
	c, machine := local.Collection{CollectOptions: opts}, h.root.Machine()
	own, err := toolpack.ProgramDir()
	if err != nil {
		return nil, err
	}
	parts, partPrefix := filepath.Split(filepath.Join(string(machine), sshstore.PartPrefix))
	for _, step := range []func() error{
		func() error { return c.Bundles(ctx, machine) },
		func() error { return c.Outputs(machine) },
		func() error { return c.OfDeletedRuns("workspace", h.root.workspaces(), machine) },
		func() error {
			return c.Entries("upload", parts, c.Delete, func(name string) bool { return strings.HasPrefix(name, partPrefix) })
		},
		func() error {
			// A live Job may run from any toolkit, and the next command for a run that is left would only send this one again.
			idle, empty := !h.hasLiveJob(), !machine.HasRun("")
			return c.Entries("toolkit", filepath.Join(string(h.root), "toolkits"), c.Delete, func(name string) bool {
				return idle && (empty || name != filepath.Base(own))
			})
		},
	} {
		if err := step(); err != nil {
			return c.Found, err
		}
	}
	return c.Found, nil
}

// hasLiveJob also reports true if it cannot tell.
func (h *host) hasLiveJob() bool {
	machine := h.root.Machine()
	runs, _ := os.ReadDir(string(machine.Jobs("")))
	return slices.ContainsFunc(runs, func(run os.DirEntry) bool {
		jobs, err := machine.Jobs(run.Name()).List()
		return err != nil || slices.ContainsFunc(jobs, func(job launch.Job) bool { return !job.State.Ended() })
	})
}
