package job

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/harbor/machine"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// prepare finds all that any call will need, so that the last wave cannot fail for what was missing at the first.
func (j *job) prepare(ctx context.Context) error {
	if reuse, here := j.Run.Lock.Reuse, j.setup.Environment.Type; reuse != nil && reuse.Environment != here {
		return fault.Reject("reuse_mismatch", "the reused trials ran in the environment %s, and the others would run in %s", reuse.Environment, here).
			WithHint("plan the run for the target on which it runs, or name execution.environment")
	}
	groups := j.pendingGroups()
	if err := j.checkSecrets(groups); err != nil {
		return err
	}
	if err := j.findHarbor(ctx); err != nil {
		return err
	}
	if err := cmp.Or(j.checkTasks(ctx), j.checkMasking(groups)); err != nil {
		return err
	}
	for _, g := range groups {
		if _, err := j.upstreams.Address(ctx, j.setup.Bind(g.Cell)); err != nil {
			return err
		}
	}
	home := cmp.Or(j.Getenv(layout.HomeVariable), j.Getenv("HOME"))
	private := []string{home, j.setup.WorkDir, j.setup.Source, j.setup.Agents, j.Output, j.Getenv("HFPIPE_INPUT"), j.Getenv("HFPIPE_SOURCE")}
	for _, dir := range append(private, j.spool.Parents...) {
		if dir != "" {
			j.setup.Private = append(j.setup.Private, absolute(dir))
		}
	}
	if err := j.setup.LinkIfLarge(); err != nil {
		return err
	}
	if err := j.setup.WriteModules(); err != nil {
		return blameScratch(err)
	}
	return j.announce(ctx)
}

func (j *job) findHarbor(ctx context.Context) error {
	m := machine.Machine{Getenv: j.Getenv, Program: j.Harbor, Note: func(text string) { j.Messages.Note("harbor_install", "%s", text) }}
	if strings.Contains(m.Program, "/") {
		m.Program = absolute(m.Program) // which knows what .. means after a symlink
	}
	found, err := m.Harbor(ctx, j.setup.Release, j.setup.Environment.Type)
	if err != nil {
		return err
	}
	j.setup.Program, j.setup.Release = found.Program, found.Release
	j.setup.EngineVariables = m.EngineVariables(j.setup.Environment.Type)
	if warning := found.Release.RangeWarning(); warning != "" {
		j.out.Warn(fault.Reject("harbor_unsupported", "%s", warning))
	}
	if payer := j.setup.SandboxPayer(); payer != "" && !j.setup.NamesSandboxPayer() {
		j.out.Warn(fault.Reject("sandbox_payer", "with Harbor %s the owner of the token pays for the sandboxes, and not %s", found.Release, payer).
			WithHint("set execution.harbor_version: %s", catalog.Default))
	}
	return nil
}

// checkMasking refuses a variable for which this Harbor would damage the result of every trial. Planning knows neither
// the release of a run that pins none, nor the value of a secret.
func (j *job) checkMasking(groups []*ledger.Group) error {
	verifier := j.Run.Manifest.Execution.Verifier
	for _, g := range groups {
		agent := g.Cell.Agent
		for _, env := range []map[string]string{agent.ConfigEnv(), verifier.ConfigEnv()} {
			for name, value := range env {
				if slices.Contains(agent.Secrets, name) || slices.Contains(verifier.Secrets, name) {
					value = j.Getenv(name)
				}
				if catalog.MaskingBreaksResults(j.setup.Release, name, value) {
					return fault.Reject("masking_breaks_results", "Harbor %s takes %s for a secret, and masks its value even where that is part of a result's JSON", j.setup.Release, name).
						WithHint("rename the variable, give it another value, or set execution.harbor_version: %s", catalog.Default)
				}
			}
		}
	}
	return nil
}
