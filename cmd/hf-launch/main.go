// Command hf-launch starts the Jobs of a run exactly once, and looks after them.
package main

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/tries"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
)

type commands struct {
	Start  start  `cmd:"" default:"withargs" help:"Stage a run and start its Jobs, or adopt those that exist. This is the default."`
	Check  check  `cmd:"" help:"Check the requests, the secrets, the store and the target, and write nothing."`
	Doctor doctor `cmd:"" help:"Say whether a local or SSH machine can run a Job, and how to mend what it lacks."`
	runCommands

	// These are for hf-run, shell completion, and the far side of a target.
	HFRun     hfRun        `cmd:"" hidden:"" name:"hf-run"`
	IDs       ids          `cmd:"" hidden:"" name:"ids"`
	Supervise supervisor   `cmd:"" hidden:""`
	SlurmTask slurmTask    `cmd:"" hidden:"" name:"slurm-task"`
	SSHHost   hostCommands `cmd:"" hidden:"" name:"ssh-host"`
}

// runCommands are those that hf-run hands on as they are.
type runCommands struct {
	Status   status    `cmd:"" help:"Print how a run and each of its Jobs stand."`
	Logs     logs      `cmd:"" help:"Print what a run's Jobs have printed."`
	Wait     wait      `cmd:"" help:"Wait for a run to end, print its status, and exit 0 only if it succeeded."`
	Cancel   cancel    `cmd:"" help:"End a run's Jobs. Finished trials are kept."`
	Retry    retryJobs `cmd:"" help:"Start the next attempt of each failed, cancelled, stale or missing Job."`
	Fetch    fetch     `cmd:"" help:"Copy a run's results to a directory, or add what is new to an earlier copy."`
	Archive  archive   `cmd:"" help:"Run the target's cleanup script, if there is one, and end the run's Jobs."`
	Delete   deleteRun `cmd:"" help:"Remove a run's record and input package, which frees its bundle. Results stay."`
	Ls       ls        `cmd:"" help:"Print one line for each run of a store, the newest first."`
	GC       gc        `cmd:"" name:"gc" help:"List or free what no run needs, in the store, on this machine and on the machines of deleted runs."`
	Reusable reusable  `cmd:"" help:"Print the finished trials of runs with their keys, for hf-plan --reuse."`
}

func main() {
	var c commands
	c.Start.Plugins, c.Check.Plugins, c.Doctor.Plugins = targetFlags(), targetFlags(), targetFlags()
	cli.Main(cli.Program{
		Name:    "hf-launch",
		Summary: "Start the Jobs of a run exactly once, here, on Hugging Face, over SSH or on Slurm, and look after them.",
		Details: "A Job's secret NAME comes from $HARBOR_HF_JOB_NAME, and HF_TOKEN from $HARBOR_HF_JOB_TOKEN. " +
			"With --secret NAME it comes from $NAME. No other variable and no login is forwarded. Output is JSON, or a short report at a terminal.",
		Examples: []string{
			"hf-plan job ./input | hf-launch --input ./input",
			"hf-plan job ./input --target hf | hf-launch --input ./input --target hf --store hf://buckets/acme/jobs-artifacts --dry-run",
			"hf-plan job ./input | hf-launch --input ./input --bundle ./bundle --min-reward 1",
			"hf-launch logs latest --follow",
			"hf-launch wait RUN_ID && hf-launch fetch RUN_ID ./results",
			"# From another machine, name the store.",
			"hf-launch status RUN_ID --store hf://buckets/acme/jobs-artifacts",
		},
		Command: &c,
		Grace:   90 * time.Second, // a cleanup script, and then the end of its Job
	})
}

// newLauncher also returns the context in which stores report their retries.
func newLauncher(ctx context.Context, env *cli.Env) (context.Context, *launcher.Launcher, error) {
	policy, err := retry.FromEnv(os.Getenv)
	policy = policy.Reporting(env.Warn)
	l := &launcher.Launcher{
		Open: openTarget, OpenStore: drivers.Open, Reporter: env, Getenv: os.Getenv, Retry: policy,
		HasProgram: launcher.IsInstalled, Rejudge: tries.Rejudge,
	}
	if data, err := drivers.DataDir(); err == nil {
		l.Index = runstore.Index(filepath.Join(data, "index"))
	}
	return drivers.WithRetryNotice(ctx, policy.Notify), l, err
}
