package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

const maxReceiptBytes = 64 << 10

// submitFlags are what start and check share.
type submitFlags struct {
	Requests string   `arg:"" optional:"" help:"The output of hf-plan job (default: stdin)."`
	Input    string   `nonempty:"" placeholder:"DIR" help:"The input package, from hf-plan pack. It may be left out once the store has it."`
	Target   string   `nonempty:"" placeholder:"TARGET" help:"local, hf or ssh://HOST (default: hf for a Bucket, else local)."`
	Store    string   `nonempty:"" placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
	Mirror   string   `placeholder:"URL" help:"What stands in for https://github.com in the Job."`
	Env      []string `sep:"none" placeholder:"NAME=VALUE" help:"Give the Job a variable that is no secret, such as HFPIPE_ROUTER_URL."`
	kong.Plugins
}

func (f *submitFlags) submission(ctx context.Context, env *cli.Env) (s launcher.Submission, err error) {
	s.Draft = runstore.Draft{Target: f.Target, Mirror: f.Mirror, Env: f.Env}
	if f.Mirror != "" {
		if err := anongit.CheckMirror(f.Mirror); err != nil {
			return s, err
		}
	}
	if s.Store, err = drivers.Open(ctx, f.Store); err != nil {
		return s, err
	}
	if s.Target == "" {
		if s.Target = "local"; strings.HasPrefix(s.Store.URI(""), "hf://") {
			s.Target = "hf"
		}
	}
	if s.Options, err = targetOptions(env, s.Target); err != nil {
		return s, err
	}
	data, err := env.ReadText(f.Requests, "the Job requests", runstore.MaxRequestBytes)
	if err != nil {
		return s, err
	}
	if s.Requests, err = runstore.ParseRequests(data); err != nil || f.Input == "" {
		return s, err
	}
	s.Input, err = inputdir.Read(f.Input)
	return s, err
}

// targetOptions refuses the flags of another kind of target, which would be dropped in silence.
func targetOptions(env *cli.Env, target string) (own json.RawMessage, _ error) {
	for name, kind := range targets {
		if kind.options == nil {
			continue
		}
		switch options, err := kind.options(env); {
		case err != nil:
			return nil, err
		case name == kindOf(target):
			own = options
		case options != nil:
			return nil, fault.Usage("a flag of the %s target was given, and the target is %s", name, kindOf(target)).
				WithHint("see hf-launch start --help")
		}
	}
	return own, nil
}

type check struct {
	submitFlags
	Get string `nonempty:"" placeholder:"FIELD" help:"Also check that the report of start can have this field."`
}

func (c *check) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[runreport.Launch](c.Get); err != nil {
		return err
	}
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	s, err := c.submission(ctx, env)
	if err != nil {
		return err
	}
	return l.Check(ctx, s)
}

type start struct {
	submitFlags
	output
	Receipt string `nonempty:"" placeholder:"FILE" help:"The receipt of hf-stage put, to include in the report."`
	DryRun  bool   `help:"Run every check, say what would be started, and write nothing."`
}

func (c *start) Run(ctx context.Context, env *cli.Env) error {
	checkField := jsonfield.Check[runreport.Launch]
	if c.DryRun {
		checkField = jsonfield.Check[runreport.DryRun]
	}
	if err := checkField(c.Get); err != nil {
		return err
	}
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	s, err := c.submission(ctx, env)
	if err != nil {
		return err
	}
	receipt, err := c.receipt(env, s)
	if err != nil {
		return err
	}
	if c.DryRun {
		return c.dryRun(ctx, env, l, s, receipt)
	}
	launched, err := l.Submit(ctx, s)
	if err != nil {
		return err
	}
	launched.Receipt = receipt
	if err := c.show(env, launched); err != nil {
		env.Note("run_started", "run %s is started all the same", launched.RunID)
		return err
	}
	return nil
}

func (c *start) dryRun(ctx context.Context, env *cli.Env, l *launcher.Launcher, s launcher.Submission, receipt *store.Receipt) error {
	report, err := l.DryRun(ctx, s)
	if err != nil {
		return err
	}
	report.Receipt = receipt
	if err := c.show(env, report); err != nil || receipt == nil || receipt.Would != "conflict" {
		return err
	}
	return fault.Reject("store_conflict", "a submit would fail: the bundle's folder holds something else").At(receipt.URI)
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
