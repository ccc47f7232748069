// Command hf-bundle turns a directory into a bundle.
package main

import (
	"context"
	"os"
	"slices"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

type command struct {
	Dir    string `arg:"" optional:"" nonempty:"" help:"The directory to bundle, or - for a tar on stdin."`
	Output string `short:"o" placeholder:"OUTDIR" nonempty:"" help:"Write a bundle directory, whole or not at all, and print the summary."`
	Emit   string `enum:"stream,lock,summary,digest," default:"" placeholder:"WHAT" help:"What to print: stream (the default), lock, summary or digest."`
	bundleio.Selection
	AllowKey  []string `sep:"none" placeholder:"PATH" help:"Let the files that match hold a private key, as test fixtures do. Repeatable."`
	SecretEnv []string `sep:"none" placeholder:"NAME" help:"Also refuse the value of this environment variable. Repeatable."`
	Request   string   `placeholder:"FILE" nonempty:"" help:"Take the directory and its options from the output of hf-plan source."`
}

func main() {
	cli.Main(cli.Program{
		Name:    "hf-bundle",
		Summary: "Turn a directory into a bundle: a manifest with a SHA-256 for each file, and a compressed tar.",
		Details: `Symbolic links, special files, .git, names that are not in NFC, private keys and the values of
secret environment variables are refused, all in one run. So is a file that changes meanwhile.`,
		Examples: []string{
			"hf-bundle ./tasks | hf-stage put",
			"hf-bundle ./tasks --exclude .git --exclude '*.pyc' -o tasks.bundle",
			"hf-bundle ./tasks --emit lock > source.lock.json",
			"git archive HEAD:tasks | hf-bundle - --emit digest",
		},
		Command: &command{},
	})
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	if c.Output != "" && c.Emit == "stream" {
		return fault.Usage("-o and --emit stream exclude each other").WithHint("hf-verify OUTDIR makes a stream of a bundle directory")
	}
	builder, err := c.builder(env)
	if err != nil {
		return err
	}
	var m *bundle.Manifest
	switch {
	case c.Output != "":
		m, err = builder.Save(ctx, c.Output)
	case c.Emit == "" || c.Emit == "stream":
		stdout, err := env.BinaryStdout()
		if err == nil {
			_, err = builder.Stream(ctx, stdout)
		}
		return err
	case c.Emit == "digest":
		entries, err := builder.Entries(ctx)
		if err != nil {
			return err
		}
		return env.Print([]byte(bundle.ContentDigest(entries) + "\n"))
	default:
		m, err = builder.Manifest(ctx)
	}
	if err != nil {
		return err
	}
	switch c.Emit {
	case "lock":
		return env.Print(m.Summary.Lock().Bytes())
	case "digest":
		return env.Print([]byte(m.Summary.ContentDigest + "\n"))
	}
	return env.PrintJSON(m.Summary)
}

func (c *command) builder(env *cli.Env) (*bundle.Builder, error) {
	if c.Request != "" && c.Dir != "" {
		return nil, fault.Usage("give a directory or --request, not both")
	}
	if c.Request == "" && cli.IsStdin(c.Dir) && slices.Contains(c.ExcludeFrom, "-") {
		return nil, fault.Usage("the tar and the patterns cannot both come from stdin")
	}
	options, err := c.Options(env)
	if err != nil {
		return nil, err
	}
	options.AllowKeys, options.SecretEnv, options.Progress = c.AllowKey, c.SecretEnv, env.Progress("read")
	options.Output, _ = env.Stdout.Stat()
	if unset := secretscan.CheckNames(c.SecretEnv, os.Getenv); unset != nil {
		env.Warn(unset)
	}
	if c.Request != "" {
		request, err := env.ReadRequest(c.Request, source.Directory)
		options.Exclude = append(request.Exclude, options.Exclude...)
		options.AllowKeys = append(request.AllowKeys, options.AllowKeys...)
		options.FollowLinks = options.FollowLinks || request.FollowLinks
		return bundle.FromDir(request.Path, options), err
	}
	if !cli.IsStdin(c.Dir) {
		return bundle.FromDir(c.Dir, options), nil
	}
	stdin, err := env.Stdin("a directory or a tar")
	return bundle.FromTar(stdin, options), err
}
