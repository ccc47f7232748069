package main

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

const maxReceiptBytes = 64 << 10

// placeFlags say where a run is stored, and where it runs.
type placeFlags struct {
	Target string `nonempty:"" placeholder:"TARGET" help:"local, hf, slurm or ssh://HOST (default: hf for a Bucket, else local)."`
	Store  string `nonempty:"" placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
	kong.Plugins
}

// open returns the store, and a draft that has the target with its options.
func (f *placeFlags) open(ctx context.Context, env *cli.Env) (s objects.Store, d runstore.Draft, err error) {
	if s, err = drivers.Open(ctx, f.Store); err != nil {
		return nil, d, err
	}
	d.Target = cmp.Or(f.Target, targetkind.Default(s.URI("")))
	d.Options, err = ownOptions(env, d.Target)
	return s, d, err
}

type secretFlag struct {
	Secret []string `sep:"none" placeholder:"NAME" help:"Read the Job's secret NAME from your own $NAME, and not from $HARBOR_HF_JOB_NAME. Repeatable."`
}

type envFlag struct {
	Env []string `sep:"none" placeholder:"NAME=VALUE" help:"Set a variable of the Job's machine, such as a proxy or HFPIPE_ROUTER_URL. It is no secret, and no task sees it."`
}

// submitFlags are what start and check share.
type submitFlags struct {
	Requests string `arg:"" optional:"" help:"The output of hf-plan job (default: stdin)."`
	Input    string `nonempty:"" placeholder:"DIR" help:"The input package, from hf-plan pack. It may be left out once the store has it."`
	Mirror   string `placeholder:"URL" help:"What stands in for https://github.com in the Job."`
	placeFlags
	envFlag
	secretFlag
}

// submission also returns the launcher, and the context in which stores report their retries.
func (f *submitFlags) submission(ctx context.Context, env *cli.Env) (_ context.Context, l *launcher.Launcher, s launcher.Submission, err error) {
	if ctx, l, err = newLauncher(ctx, env); err != nil {
		return ctx, l, s, err
	}
	if l.OwnSecrets = f.Secret; f.Mirror != "" {
		if err := anongit.CheckMirror(f.Mirror); err != nil {
			return ctx, l, s, err
		}
	}
	if s.Store, s.Draft, err = f.open(ctx, env); err != nil {
		return ctx, l, s, err
	}
	s.Mirror, s.Env = f.Mirror, f.Env
	data, err := env.ReadText(f.Requests, "the Job requests", runstore.MaxRequestBytes)
	if err == nil {
		s.Requests, err = runstore.ParseRequests(data)
	}
	if err == nil && f.Input != "" {
		s.Input, err = inputdir.Read(f.Input)
	}
	return ctx, l, s, err
}

type check struct {
	submitFlags
	Get string `nonempty:"" placeholder:"FIELD" help:"Also check that the report of start can have this field."`
}

func (c *check) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[runreport.Launch](c.Get); err != nil {
		return err
	}
	ctx, l, s, err := c.submission(ctx, env)
	if err != nil {
		return err
	}
	return l.Check(ctx, s)
}

// startOptions are the flags of start that only it reads, and that hf-run submit hands on as they are.
type startOptions struct {
	DryRun      bool `help:"Run every check, say what would be stored and started, and write nothing."`
	MaxInFlight int  `placeholder:"N" help:"Keep at most N Jobs pending or running; wait starts the others as places come free (default: all at once)."`
	Wait        bool `help:"Follow the run to its end, then print its status and exit as wait does. --min-reward implies it."`
	waitFlags
	approveFlag
}

func (o startOptions) waits() bool { return (o.Wait || o.MinReward != nil) && !o.DryRun }

// check also checks that the report can have the field get.
func (o startOptions) check(get string) error {
	switch err := o.waitFlags.check(); {
	case err != nil:
		return err
	case o.MaxInFlight < 0:
		return fault.Usage("--max-in-flight is negative")
	case o.DryRun:
		return jsonfield.Check[runreport.DryRun](get)
	case o.waits():
		return jsonfield.Check[runreport.Status](get)
	case o.Timeout > 0:
		return fault.Usage("--timeout bounds only --wait").WithHint("a Job's own limit is timeout_seconds in the manifest")
	}
	return jsonfield.Check[runreport.Launch](get)
}

type start struct {
	submitFlags
	Bundle  []string `sep:"none" placeholder:"BUNDLE" help:"Stage this bundle of the tasks, or of an agent's code, once all checks have passed. Repeatable."`
	Receipt string   `nonempty:"" placeholder:"FILE" help:"The receipt of hf-stage put, to include in the report."`
	startOptions
	output
}

func (c *start) Run(ctx context.Context, env *cli.Env) error {
	if err := c.check(c.Get); err != nil {
		return err
	}
	ctx, l, s, err := c.submission(ctx, env)
	if err != nil {
		return err
	}
	l.Approved, s.Bundles, s.MaxInFlight = c.Approve, c.Bundle, c.MaxInFlight
	receipt, err := c.receipt(env, s)
	if err := cmp.Or(err, c.checkRun(s.Requests[0].LoadOnly)); err != nil {
		return err
	}
	if c.DryRun {
		return c.dryRun(ctx, env, l, s, receipt)
	}
	run, launched, err := l.Submit(ctx, s)
	if err != nil {
		return err
	}
	defer run.Close()
	if c.waits() {
		env.Note("run_started", "following run %s on %s; if you stop this command, the run goes on", launched.RunID, launched.Target)
		status, err := c.follow(ctx, env, run)
		return showResult(env, c.output, status, err)
	}
	launched.Receipt = cmp.Or(launched.Receipt, receipt)
	if err := c.show(env, launched); err != nil {
		env.Note("run_started", "run %s is started all the same", launched.RunID)
		return err
	}
	return nil
}

func (c *start) dryRun(ctx context.Context, env *cli.Env, l *launcher.Launcher, s launcher.Submission, receipt *store.Receipt) error {
	report, err := l.DryRun(ctx, s)
	if report != nil && receipt != nil {
		if report.Receipt = receipt; receipt.Would == "conflict" {
			err = fault.Reject("store_conflict", "a submit would fail: the bundle's folder holds something else").At(receipt.URI)
		}
	}
	return showResult(env, c.output, report, err)
}

func (c *start) receipt(env *cli.Env, s launcher.Submission) (*store.Receipt, error) {
	if c.Receipt == "" {
		return nil, nil
	}
	data, err := env.ReadText(c.Receipt, "a receipt", maxReceiptBytes)
	if err != nil {
		return nil, err
	}
	var receipt store.Receipt
	if json.Unmarshal(data, &receipt) != nil || receipt.Action == "" || receipt.ContentDigest != s.Requests[0].SourceLock.Source.ContentDigest {
		return nil, fault.Reject("receipt_invalid", "not the receipt of this run's bundle").At(c.Receipt).WithHint("hf-stage put --lock writes it")
	}
	return &receipt, nil
}
