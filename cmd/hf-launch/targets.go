package main

import (
	"context"
	"encoding/json"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/hftarget"
	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/launch/slurm"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshtarget"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

var (
	slurmFlags slurm.Flags
	sshFlags   sshtarget.Flags
)

// targets has an entry for each of [targetkind.All].
var targets = map[targetkind.Kind]struct {
	open launch.Opener
	// options, if the target has flags, turns them into the record's options. It returns nil if none was given.
	options func(env *cli.Env) (json.RawMessage, error)
}{
	targetkind.Local: {open: local.Open},
	targetkind.Hub:   {open: hftarget.Open},
	targetkind.Slurm: {slurm.Open, func(*cli.Env) (json.RawMessage, error) { return slurmFlags.Options() }},
	targetkind.SSH:   {sshtarget.Open, func(env *cli.Env) (json.RawMessage, error) { return sshFlags.Options(env.ReadText) }},
}

// targetFlags returns the flags of every kind of target.
func targetFlags() kong.Plugins { return kong.Plugins{&slurmFlags, &sshFlags} }

// ownOptions returns the record's options for a target. It refuses the flags of another kind, which would be dropped in silence.
func ownOptions(env *cli.Env, target string) (own json.RawMessage, _ error) {
	chosen, err := targetkind.Of(target)
	if err != nil {
		return nil, err
	}
	for _, kind := range targetkind.All {
		read := targets[kind].options
		if read == nil {
			continue
		}
		switch options, err := read(env); {
		case err != nil:
			return nil, err
		case kind == chosen:
			own = options
		case options != nil:
			return nil, fault.Usage("a flag of the %s target was given, and the target is %s", kind, chosen).
				WithHint("add --target %s, or leave the flag out", kind.Form())
		}
	}
	return own, nil
}

func openTarget(ctx context.Context, run *launch.Run) (launch.Target, error) {
	kind, err := targetkind.Of(run.Target)
	if err != nil {
		return nil, err
	}
	return targets[kind].open(ctx, run)
}
