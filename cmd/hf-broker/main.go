// Command hf-broker runs a command with a short-lived capability in place of a model key.
package main

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// stopGrace is how long the command has between SIGTERM and SIGKILL.
const stopGrace = 30 * time.Second

type command struct {
	Upstream        string `required:"" placeholder:"URL" help:"Base URL of the API, usually ending in /v1. With a key it must be https, or on loopback."`
	KeyEnv          string `required:"" xor:"key" placeholder:"NAME" help:"The environment variable that holds the real key."`
	NoKey           bool   `required:"" xor:"key" help:"The upstream needs no key, as a local server may not."`
	Model           string `required:"" placeholder:"M" help:"The model that every request gets, whatever it asks for."`
	ReasoningEffort string `placeholder:"LEVEL" help:"The reasoning effort that every request gets (default: the model's own)."`
	APIFormat       string `name:"api-format" enum:"openai,anthropic" default:"openai" placeholder:"openai|anthropic" help:"Whose variables the command gets: OPENAI_API_KEY and OPENAI_BASE_URL, or ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL."`
	BillTo          string `nonempty:"" placeholder:"ORG" help:"The Hugging Face organization that pays, in place of the token's owner."`

	MaxRequests      int64         `default:"1000" placeholder:"N" help:"POSTs that the lease allows, failed ones included (default and most: 1000)."`
	MaxRequestBytes  int64         `default:"33554432" placeholder:"N" help:"Size of one request (default and most: 32 MiB)."`
	MaxResponseBytes int64         `default:"67108864" placeholder:"N" help:"Size of one answer (default: 64 MiB, at most 1 GiB)."`
	TTL              time.Duration `name:"ttl" default:"24h" placeholder:"DURATION" help:"End the lease after this long, even if the command still runs (default: 24h)."`
	MaxConcurrent    int           `placeholder:"N" help:"Make further calls wait while N are open (default: no limit)."`
	MinInterval      time.Duration `placeholder:"DURATION" help:"Leave this long between the starts of two upstream calls."`
	Timeout          time.Duration `placeholder:"DURATION" help:"Give up on an upstream whose answer has not begun by then."`

	MaxTokens   *int64   `placeholder:"N" help:"Refuse calls once the answers have reported N tokens, input and output together."`
	MaxSpendUSD *float64 `name:"max-spend-usd" placeholder:"USD" help:"Refuse calls once the reported tokens cost this much. It needs the prices."`
	InputPrice  float64  `placeholder:"USD" help:"Price of a million input tokens, cached ones too."`
	OutputPrice float64  `placeholder:"USD" help:"Price of a million output tokens."`

	Command []string `arg:"" name:"cmd" passthrough:"partial" sep:"none" help:"The command and its arguments."`
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	key := strings.TrimSpace(os.Getenv(c.KeyEnv))
	if c.Command[0] == "--" {
		c.Command = c.Command[1:]
	}
	switch {
	case key == "" && !c.NoKey: // the name is not echoed: it may be the key itself, given by mistake
		return fault.Usage("the variable that --key-env names is empty or not set").WithHint("export the key, and give its variable's name without a $")
	case len(c.Command) == 0:
		return fault.Usage("no command follows --")
	case len(key) >= 8 && slices.ContainsFunc(c.Command, func(arg string) bool { return strings.Contains(arg, key) }):
		return fault.Usage("the key is among the command's arguments").WithHint("let the command read OPENAI_API_KEY from its environment")
	case c.MaxRequests == 0 || c.MaxRequestBytes == 0 || c.MaxResponseBytes == 0 || c.TTL == 0:
		return fault.Usage("a limit of 0 would allow nothing").WithHint("leave the flag out to get the default")
	}
	allowed, err := c.budget()
	if err != nil {
		return err
	}
	// The lease outlives a signal, so that the command can finish a call while it stops.
	lease, err := broker.Start(context.WithoutCancel(ctx), broker.Options{
		Upstream: c.Upstream, Key: key, Model: c.Model, ReasoningEffort: c.ReasoningEffort,
		MaxRequests: c.MaxRequests, MaxRequestBytes: c.MaxRequestBytes, MaxResponseBytes: c.MaxResponseBytes, TTL: c.TTL,
		MaxConcurrent: c.MaxConcurrent, MinInterval: c.MinInterval, Timeout: c.Timeout, BillTo: c.BillTo,
		Budget: allowed, Prices: budget.Prices{Input: c.InputPrice, Cached: c.InputPrice, Output: c.OutputPrice}, Warn: env.Warn,
	})
	if err != nil {
		return err
	}
	defer lease.Close()
	environ, dropped := lease.Environ(os.Environ(), c.APIFormat == "anthropic")
	if dropped = slices.DeleteFunc(dropped, func(name string) bool { return name == c.KeyEnv }); len(dropped) > 0 {
		env.Note("key_copies", "also withheld, for holding the key: %s", strings.ReplaceAll(strings.Join(dropped, ", "), key, "…"))
	}
	defer report(env, lease, allowed)
	return run(ctx, c.Command, environ)
}

func (c *command) budget() (*budget.Budget, error) {
	allowed := new(budget.Budget)
	if c.MaxTokens != nil {
		if allowed.MaxTokens = *c.MaxTokens; allowed.MaxTokens <= 0 {
			return nil, fault.Usage("--max-tokens takes a positive number")
		}
	}
	if c.MaxSpendUSD != nil {
		allowed.MaxUSD = *c.MaxSpendUSD
		if valid := allowed.MaxUSD > 0 && min(c.InputPrice, c.OutputPrice) >= 0 && c.InputPrice+c.OutputPrice > 0; !valid {
			return nil, fault.Usage("--max-spend-usd takes a positive number, and needs the model's prices").
				WithHint("give --input-price and --output-price, in dollars for a million tokens")
		}
	}
	return allowed, nil
}

// run ends as a shell would: with the command's code, or 128 and its signal.
func run(ctx context.Context, argv, environ []string) error {
	child := exec.CommandContext(ctx, argv[0], argv[1:]...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = environ, os.Stdin, os.Stdout, os.Stderr
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.WaitDelay = stopGrace
	if err := child.Start(); err != nil {
		return fault.Usage("cannot run the command: %w", err)
	}
	err := child.Wait()
	if child.ProcessState == nil {
		return err
	}
	if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return cli.ExitCode(128 + int(status.Signal()))
	}
	return cli.ExitCode(child.ProcessState.ExitCode())
}

func report(env *cli.Env, lease *broker.Lease, allowed *budget.Budget) {
	select {
	case <-lease.Ended():
		env.Warn(fault.Env("lease_expired", "the lease ended before the command did").WithHint("raise --ttl"))
	default:
	}
	u := lease.Usage()
	if u.OverBudget > 0 {
		env.Warn(fault.Env("budget_exhausted", "%d calls were refused, after %d input and %d output tokens", u.OverBudget, u.Input, u.Output))
	}
	if u.Uncounted > 0 && allowed.Limited() {
		env.Warn(fault.Env("tokens_uncounted", "%d answers reported no tokens, so the budget does not include them", u.Uncounted))
	}
	if u.Refused+u.UpstreamFailures+u.CutResponses > 0 {
		env.Warn(fault.Env("lease_trouble", "of %d requests, %d were past the limit, %d failed upstream and %d had their answer cut",
			u.Requests+u.Refused, u.Refused, u.UpstreamFailures, u.CutResponses))
	}
}

func main() {
	cli.Main(cli.Program{
		Name:    "hf-broker",
		Summary: "Run a command with a random, short-lived capability in place of a model key.",
		Details: `The command gets OPENAI_BASE_URL and OPENAI_API_KEY for a server on loopback, which pins the model and enforces the limits.
The exit code is the command's. This is no isolation, and no proof that the machine holds no other secret.`,
		Examples: []string{
			"hf-broker --upstream https://router.huggingface.co/v1 --key-env HF_TOKEN --model openai/gpt-oss-20b -- python agent.py",
			"hf-broker --upstream https://api.openai.com/v1 --key-env OPENAI_API_KEY --model gpt-5 --max-tokens 200000 --ttl 10m -- ./smoke-test",
		},
		Command: new(command),
		Grace:   stopGrace + 5*time.Second,
	})
}
