package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/harbor/machine"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxRequestBytes = 1 << 20

type doctorCommand struct {
	Request string `arg:"" optional:"" nonempty:"" help:"What a run asks of the machine, as JSON, or - for stdin (default: find an environment that works)."`
	Harbor  string `placeholder:"PROGRAM" help:"The Harbor to check (default: harbor on PATH, or the release that the run pins)."`
}

func (c *doctorCommand) Run(ctx context.Context, env *cli.Env) error {
	var request checkup.Request
	if c.Request != "" {
		text, err := env.ReadText(c.Request, "request", maxRequestBytes)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &request); err != nil {
			return fault.Reject("request_invalid", "not a request for doctor: %w", err).At(cli.InputName(c.Request)).
				WithHint(`one is {"environment":"docker"}; hf-run doctor MANIFEST writes it from a manifest`)
		}
	}
	report := machine.Machine{Getenv: os.Getenv, Program: c.Harbor}.Check(ctx, request)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := env.PrintJSON(report); err != nil || report.Ready {
		return err
	}
	return cli.ExitCode(fault.Rejected)
}

// runDoctor runs `hf-harbor doctor` and exits, if that is what the arguments ask for.
func runDoctor() {
	if len(os.Args) < 2 || os.Args[1] != "doctor" {
		return
	}
	os.Args = os.Args[1:]
	cli.Main(cli.Program{
		Name:    "hf-harbor doctor",
		Summary: "Say whether this machine can run a Job's trials.",
		Details: "It checks Harbor and its release, the container engine and its compose, and the namespaces of the host " +
			"environment. It prints each problem with its fix, and exits 1 if there is one. It installs nothing. " +
			"hf-run doctor runs it on a target, and checks the secrets too.",
		Examples: []string{
			`# Which environment works here?`,
			`hf-harbor doctor`,
			`echo '{"environment":"host","harbor_version":"0.26.0"}' | hf-harbor doctor -`,
		},
		Command: &doctorCommand{},
	})
}
