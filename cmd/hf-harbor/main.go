// Command hf-harbor runs the trials of a Job through Harbor.
package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/job"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxGrace = 10 * time.Minute
	// copyTime is left, after Harbor has stopped, for what it wrote last.
	copyTime = 5 * time.Minute
)

type command struct {
	Input       string        `required:"" nonempty:"" env:"HFPIPE_INPUT" placeholder:"DIR" help:"The input package."`
	InputDigest string        `required:"" nonempty:"" placeholder:"DIGEST" help:"The digest that the input package must have."`
	Output      string        `required:"" nonempty:"" env:"HFPIPE_OUTPUT" placeholder:"DIR" help:"Write below runs/RUN_ID of this directory."`
	Source      string        `placeholder:"DIR" help:"The extracted bundle or the Git checkout. A package has none."`
	Agents      string        `placeholder:"DIR" help:"The extracted code of the run's own agents, each in a folder named by its id."`
	Work        string        `placeholder:"DIR" help:"Let Harbor work below this directory (default: $$TMPDIR)."`
	Wave        string        `nonempty:"" placeholder:"ID" help:"Run only this wave, or this part of a run with several Jobs (default: all)."`
	LoadOnly    bool          `help:"Check the tasks and write Harbor's configs, but do not start Harbor."`
	Mirror      string        `placeholder:"URL" help:"Have Harbor fetch a Git source from here in place of https://github.com."`
	Harbor      string        `placeholder:"PROGRAM" help:"The Harbor to run (default: harbor on PATH, or the release that the run pins)."`
	Grace       time.Duration `default:"40s" placeholder:"DURATION" help:"Kill Harbor this long after asking it to stop (default: 40s)."`
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	if c.Grace < 0 || c.Grace > maxGrace {
		return fault.Usage("--grace must be from 0s to %s", maxGrace)
	}
	run, err := inputdir.Check(c.Input, c.InputDigest)
	if err != nil {
		return err
	}
	marker, err := job.Run(ctx, job.Options{
		Run: run, Wave: c.Wave, LoadOnly: c.LoadOnly,
		Source: c.Source, Agents: c.Agents, Output: c.Output, Scratch: c.Work, Mirror: c.Mirror, Harbor: c.Harbor, Grace: c.Grace,
		Getenv: os.Getenv, Messages: env,
	})
	if marker == nil {
		return err
	}
	return cmp.Or(err, env.PrintJSON(marker))
}

func main() {
	runDoctor()
	cli.Main(cli.Program{
		Name:    "hf-harbor",
		Summary: "Run the trials of a Job through Harbor, and keep their checked results.",
		Details: "It compares the loaded tasks with the run lock, runs Harbor in an environment built from nothing, judges each " +
			"trial by its files, tries a trial up to three times after a failure of the infrastructure, and masks the secrets " +
			"in all that it writes. Finished trials reach the output in archives. It writes the completion marker last, and prints it.\n\n" +
			"Run again on the same output, it keeps the trials that have completed. Secrets come from the variables of " +
			"their own names, such as HF_TOKEN.",
		Examples: []string{
			`# The end of a Job whose source is a bundle`,
			`hf-verify --lock /input/source.lock.json --shallow /benchmark-source | hf-extract /tmp/tasks`,
			`hf-harbor --input /input --input-digest "$digest" --source /tmp/tasks --output /output`,
			`# Show Harbor's configs without starting it`,
			`hf-harbor --input input --input-digest "$digest" --source tasks --output out --load-only`,
		},
		Command: &command{},
		Grace:   maxGrace + copyTime,
	})
}
