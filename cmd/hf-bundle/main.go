// Command hf-bundle turns a directory into a bundle.
package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/sys/heap"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

type command struct {
	Dir    string `arg:"" optional:"" nonempty:"" help:"The directory to bundle, or a tar (plain, gzip, bzip2 or zstd), or - for a tar on stdin."`
	Output string `short:"o" placeholder:"OUTDIR" nonempty:"" help:"Write a bundle directory, whole or not at all, and print the summary."`
	Emit   string `enum:"stream,lock,summary,digest," default:"" placeholder:"WHAT" help:"What to print: stream (the default), lock, summary or digest."`
	bundleio.Selection
	Gitignore bool     `help:"Leave out .git and what Git ignores, as git ls-files sees it. A tracked file stays."`
	AllowKey  []string `sep:"none" placeholder:"PATH" help:"Let the files that match hold a private key or a made-up Git token, as test fixtures do. Repeatable."`
	SecretEnv []string `sep:"none" placeholder:"NAME" help:"Also refuse the value of this environment variable. Repeatable."`
	NotSecret []string `sep:"none" placeholder:"NAME" nonempty:"" help:"Let files hold the value of this variable, although its name marks it as a secret. Repeatable."`
	NoCache   bool     `help:"Read and compress everything, and leave the cache alone. The bundle is the same."`
	Get       string   `placeholder:"FIELD" nonempty:"" help:"Print one raw value of the summary, or of the lock with --emit lock."`
	LockTo    string   `placeholder:"FILE" nonempty:"" help:"Also write the source lock to FILE, after the bundle."`
	Request   string   `placeholder:"FILE" nonempty:"" help:"Take the directory and its options from the output of hf-plan source."`
}

func main() {
	heap.DelayFirstCollection()
	cli.Main(cli.Program{
		Name:    "hf-bundle",
		Summary: "Turn a directory into a bundle: a manifest with a SHA-256 for each file, and a compressed tar.",
		Details: `Symbolic links, special files, .git, names that are not in NFC, private keys, Git tokens and the values of
secret environment variables are refused, all in one run. So is a file that changes meanwhile.
A cache spares what has not changed since the last run, and never changes a byte of the result.`,
		Examples: []string{
			"hf-bundle ./tasks | hf-stage put",
			"hf-bundle ./tasks --gitignore --exclude '*.pyc' -o tasks.bundle",
			"hf-bundle ./tasks --emit lock > source.lock.json",
			"git archive HEAD:tasks | hf-bundle - --emit digest",
		},
		Command: &command{},
	})
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	if err := c.settleFlags(); err != nil {
		return err
	}
	builder, err := c.builder(env)
	if err != nil {
		return err
	}
	if c.Emit == "digest" && c.Output == "" && c.LockTo == "" {
		entries, err := builder.Entries(ctx)
		if err != nil {
			return err
		}
		return env.Print([]byte(bundle.ContentDigest(entries) + "\n"))
	}
	m, err := c.build(ctx, env, builder)
	if err != nil {
		return err
	}
	if c.LockTo != "" {
		if err := os.WriteFile(c.LockTo, m.Summary.Lock().Bytes(), 0o666); err != nil {
			return fault.Env("io", "cannot write the lock: %w", err)
		}
	}
	return c.print(env, m.Summary)
}

func (c *command) settleFlags() error {
	switch {
	case c.Output != "" && c.Emit == "stream":
		return fault.Usage("-o and --emit stream exclude each other").WithHint("hf-verify OUTDIR makes a stream of a bundle directory")
	case c.Request != "" && c.Dir != "":
		return fault.Usage("give a directory or --request, not both")
	case c.Request == "" && cli.IsStdin(c.Dir) && slices.Contains(c.ExcludeFrom, "-"):
		return fault.Usage("the tar and the patterns cannot both come from stdin")
	case c.Output == "-" || c.LockTo == "-":
		return fault.Usage("-o and --lock-to take a path, not stdout").WithHint("--emit says what is printed; write ./- for a file of that name")
	case c.Get != "" && (c.Emit == "stream" || c.Emit == "digest"):
		return fault.Usage("--get picks from JSON, so it excludes --emit %s", c.Emit)
	case c.Emit == "lock":
		return jsonfield.Check[source.Lock](c.Get)
	case c.Emit != "":
	case c.Output != "" || c.Get != "":
		c.Emit = "summary"
	default:
		c.Emit = "stream"
	}
	return jsonfield.Check[bundle.Summary](c.Get)
}

func (c *command) build(ctx context.Context, env *cli.Env, builder *bundle.Builder) (*bundle.Manifest, error) {
	if c.Output != "" {
		return builder.Save(ctx, c.Output)
	}
	if c.Emit != "stream" {
		return builder.Manifest(ctx)
	}
	stdout, err := env.BinaryStdout()
	if err != nil {
		return nil, err
	}
	return builder.Stream(ctx, stdout)
}

func (c *command) print(env *cli.Env, summary bundle.Summary) (err error) {
	var line []byte
	switch c.Emit {
	case "stream":
		return nil
	case "digest":
		line = []byte(summary.ContentDigest + "\n")
	case "lock":
		line = summary.Lock().Bytes()
	default:
		line, err = canonical.MarshalLine(summary)
	}
	if err == nil && c.Get != "" {
		line, err = jsonfield.Pick(line, c.Get)
	}
	if err != nil {
		return err
	}
	return env.Print(line)
}

func (c *command) builder(env *cli.Env) (*bundle.Builder, error) {
	options, err := c.Options(env)
	if err != nil {
		return nil, err
	}
	options.AllowKeys, options.SecretEnv, options.NotSecret = c.AllowKey, c.SecretEnv, c.NotSecret
	options.Gitignore, options.Progress = c.Gitignore, env.Progress("read")
	options.Output, _ = env.Stdout.Stat()
	if !c.NoCache {
		options.Cache = usercache.Dir()
	}
	if unset := secretscan.CheckNames(c.SecretEnv, os.Getenv); unset != nil {
		env.Warn(unset)
	}
	if c.Request != "" {
		request, err := env.ReadRequest(c.Request, source.Directory)
		return bundle.FromDir(request.Path, withRequest(options, request)), err
	}
	var tar io.Reader
	if cli.IsStdin(c.Dir) {
		tar, err = env.Stdin("a directory or a tar")
	} else if info, statErr := os.Stat(c.Dir); statErr == nil && !info.IsDir() {
		tar, err = env.OpenPipe(c.Dir, "a tar")
	} else {
		return bundle.FromDir(c.Dir, options), nil
	}
	return bundle.FromTar(tar, options), err
}

// withRequest adds the options of a run manifest to those of the flags.
func withRequest(options bundle.BuildOptions, request source.Request) bundle.BuildOptions {
	options.Exclude = append(request.Exclude, options.Exclude...)
	options.AllowKeys = append(request.AllowKeys, options.AllowKeys...)
	options.FollowLinks = options.FollowLinks || request.FollowLinks
	options.NotSecret = append(request.NotSecret, options.NotSecret...)
	options.Gitignore = options.Gitignore || request.Gitignore
	options.Only, options.Under, options.Field = request.Only, request.Under, cmp.Or(request.Field, "benchmark.source")
	return options
}
