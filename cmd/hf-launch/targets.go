package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// targetKind is what one kind of target adds to hf-launch. Only open is required.
type targetKind struct {
	open launch.Opener
	// flags points to a kong grammar for the commands that take a target.
	flags any
	// options turns the parsed flags into the record's options. It returns nil if none was given.
	options func(env *cli.Env) (json.RawMessage, error)
	// commands points to a kong grammar of hidden subcommands.
	commands any
}

// targets has an entry for each of [targetkind.All], from the init function of that target's file.
var targets = map[string]targetKind{}

func kindOf(target string) string {
	kind, _, _ := strings.Cut(target, "://")
	return kind
}

// targetFlags returns the flags of every kind of target.
func targetFlags() kong.Plugins { return plugins(func(t targetKind) any { return t.flags }) }

// targetCommands returns the hidden commands of every kind of target.
func targetCommands() kong.Plugins { return plugins(func(t targetKind) any { return t.commands }) }

func plugins(pick func(targetKind) any) (all kong.Plugins) {
	for _, kind := range targetkind.All {
		if grammar := pick(targets[string(kind)]); grammar != nil {
			all = append(all, grammar)
		}
	}
	return all
}

// ownOptions returns the record's options for a target. It refuses the flags of another kind, which would be dropped in silence.
func ownOptions(env *cli.Env, target string) (own json.RawMessage, _ error) {
	chosen, err := targetkind.Of(target)
	if err != nil {
		return nil, err
	}
	for _, kind := range targetkind.All {
		read := targets[string(kind)].options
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
	return targets[string(kind)].open(ctx, run)
}
