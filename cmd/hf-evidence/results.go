package main

import (
	"context"
	"os"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxTypedBytes = 1 << 20

// reading holds the flags that say how a folder of trials is read.
type reading struct {
	Cell      string   `placeholder:"NAME" help:"The matrix cell or agent to read, where there are several."`
	Context   string   `nonempty:"" placeholder:"FILE" help:"Hold the trials to this context, in place of the one that their files give."`
	Contract  string   `nonempty:"" placeholder:"FILE" help:"The metrics and the rules of validity (default: Harbor's one reward)."`
	SecretEnv []string `sep:"none" placeholder:"NAME" help:"Also mask this variable's value. Those with secret-like names always are."`
}

func (r *reading) redactor() *redact.Redactor {
	return redact.FromEnviron(os.Environ(), r.SecretEnv...)
}

// loadClean reads a file whose text enters a summary as it is, since a digest covers it.
func loadClean[T any](env *cli.Env, r *reading, operand, what string, limit int64, parse func([]byte, string) (T, error)) (T, error) {
	return cli.Load(env, operand, what, limit, func(data []byte, name string) (T, error) {
		value, err := parse(data, name)
		if err == nil && r.redactor().Text(string(data)) != string(data) {
			err = fault.Reject("secret_found", "%s is copied into the summary, and this one holds what looks like a secret", what).At(name).
				WithHint("take the value out")
		}
		return value, err
	})
}

func (r *reading) options(env *cli.Env) (collect.Options, error) {
	if unset := secretscan.CheckNames(r.SecretEnv, os.Getenv); unset != nil {
		env.Warn(unset)
	}
	o := collect.Options{Cell: r.Cell, Redactor: r.redactor(), Warn: env.Warn}
	var contextErr, contractErr error
	if r.Context != "" {
		o.Context, contextErr = loadClean(env, r, r.Context, "a context", evidence.MaxSummaryBytes, identity.ParseContext)
	}
	if r.Contract != "" {
		o.Contract = new(identity.Contract)
		*o.Contract, contractErr = loadClean(env, r, r.Contract, "a contract", maxTypedBytes, identity.ParseContract)
	}
	return o, env.ReportAll(contextErr, contractErr)
}

func isFolder(operand string) bool {
	info, err := os.Stat(operand)
	return !cli.IsStdin(operand) && err == nil && info.IsDir()
}

// summary returns the summary of a RESULTS operand.
func (r *reading) summary(ctx context.Context, env *cli.Env, results string) (*evidence.Summary, error) {
	if !isFolder(results) {
		s, err := loadSummary(env, results)
		if err == nil && (r.Context != "" || r.Contract != "" || r.Cell != "" && r.Cell != s.Cell) {
			return nil, fault.Usage("--cell, --context and --contract need the folder of the trials, not a summary")
		}
		return s, err
	}
	o, err := r.options(env)
	if err != nil {
		return nil, err
	}
	o.Progress = env.Progress("reading trials")
	return collect.Summarize(ctx, results, o)
}

func loadSummary(env *cli.Env, operand string) (*evidence.Summary, error) {
	return cli.Load(env, operand, "a folder of results or a summary", evidence.MaxSummaryBytes, evidence.Parse)
}
