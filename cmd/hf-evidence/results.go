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

// named masks only the variables of --secret-env. Whether an identity is accepted must not depend on the rest of the shell.
func (r *reading) named() *redact.Redactor {
	var values []string
	for _, name := range r.SecretEnv {
		values = append(values, os.Getenv(name))
	}
	return redact.New(values...)
}

// loadClean reads a file whose text enters a summary as it is, since a digest covers it.
func loadClean[T any](env *cli.Env, r *redact.Redactor, operand, what string, limit int64, parse func([]byte, string) (T, error)) (T, error) {
	return cli.Load(env, operand, what, limit, func(data []byte, name string) (T, error) {
		value, err := parse(data, name)
		if err == nil && r.Text(string(data)) != string(data) {
			err = fault.Reject("secret_found", "%s is copied into the summary, and this one holds what looks like a secret", what).At(name).
				WithHint("take the value out")
		}
		return value, err
	})
}

func (r *reading) options(ctx context.Context, env *cli.Env) (collect.Options, error) {
	if unset := secretscan.CheckNames(r.SecretEnv, os.Getenv); unset != nil {
		env.Warn(unset)
	}
	o := collect.Options{Cell: r.Cell, Redactor: r.redactor(), Named: r.named(), Warn: env.Warn}
	var contextErr, contractErr error
	if job := collect.FolderOf(r.Context); job != "" {
		o.Context, contextErr = new(reading).context(ctx, env, job)
	} else if r.Context != "" {
		o.Context, contextErr = loadClean(env, r.named(), r.Context, "a context", evidence.MaxSummaryBytes, identity.ParseContext)
	}
	if r.Contract != "" {
		o.Contract = new(identity.Contract)
		*o.Contract, contractErr = loadClean(env, r.redactor(), r.Contract, "a contract", identity.MaxTypedBytes, identity.ParseContract)
	}
	return o, env.ReportAll(contextErr, contractErr)
}

func isFolder(operand string) bool { return !cli.IsStdin(operand) && collect.FolderOf(operand) != "" }

// summary returns the summary of a RESULTS operand.
func (r *reading) summary(ctx context.Context, env *cli.Env, results string) (*evidence.Summary, error) {
	if !isFolder(results) {
		s, err := loadSummary(env, results)
		if err == nil && (r.Context != "" || r.Contract != "" || r.Cell != "" && r.Cell != s.Cell) {
			return nil, fault.Usage("--cell, --context and --contract need the folder of the trials, not a summary")
		}
		return s, err
	}
	o, err := r.options(ctx, env)
	if err != nil {
		return nil, err
	}
	o.Progress = env.Progress("reading trials")
	return collect.Summarize(ctx, collect.FolderOf(results), o)
}

func loadSummary(env *cli.Env, operand string) (*evidence.Summary, error) {
	return cli.Load(env, operand, "a folder of results or a summary", evidence.MaxSummaryBytes, evidence.Parse)
}
