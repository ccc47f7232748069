// Command hf-verify checks a bundle and passes it on.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type command struct {
	Bundle  string `arg:"" optional:"" nonempty:"" help:"A bundle directory, or a file that holds a bundle stream (default: stdin)."`
	Lock    string `placeholder:"FILE" nonempty:"" help:"Demand the bundle that this source lock names."`
	Digest  string `placeholder:"DIGEST" nonempty:"" help:"Demand this content digest, in any encoding."`
	Shallow bool   `help:"Check the payload's size and digest but do not decompress it. Enough ahead of hf-extract. With --only, a digest, list or sizes then comes from the manifest alone."`
	Emit    string `enum:"stream,summary,lock,manifest,digest,list,sizes," default:"" placeholder:"WHAT" help:"What to print: stream (the default), summary, lock, manifest, digest, list for sha256sum -c, or sizes."`
	Test    bool   `short:"t" help:"Only check, and print the summary."`
	bundleio.Part
	Cat string `placeholder:"PATH" nonempty:"" help:"Print one file of the bundle, and read no more than that takes."`

	Against            string `placeholder:"DIR|BUNDLE" nonempty:"" help:"Compare a tree or a second bundle with this one, and list each added, missing and changed path."`
	bundleio.Selection `group:"With --against DIR:"`
}

func main() {
	bundleio.CollectLess()
	cli.Main(cli.Program{
		Name:    "hf-verify",
		Summary: "Check a bundle's lock, manifest, payload and every file, and pass it on.",
		Details: `From a file or a directory it finishes checking before it writes a byte. From a pipe it streams.
Either way it withholds the end of its output until all holds. At a terminal it prints the summary.
--only and --cat check the manifest and the files that they read, and prove nothing of the rest of the payload.`,
		Examples: []string{
			"hf-verify --lock source.lock.json --shallow /benchmark-source | hf-extract ./tasks",
			"hf-verify -t tasks.bundle",
			"hf-verify tasks.bundle --only 'count-*' | hf-extract ./some",
			"hf-verify tasks.bundle --cat hello/instruction.md",
			"hf-verify tasks.bundle --emit list | (cd ./tasks && sha256sum -c)",
			"hf-verify tasks.bundle --against ./tasks",
		},
		Command: &command{},
	})
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	if err := c.settleFlags(env); err != nil {
		return err
	}
	r, err := bundleio.OpenLocked(env, c.Bundle, c.Lock)
	if err != nil {
		return err
	}
	defer r.Close()
	m := r.Manifest
	if err := bundleio.CheckDigest(m, c.Digest); err != nil {
		return err
	}
	options := bundle.ReadOptions{Shallow: c.Shallow, Progress: env.Progress("checked")}
	if c.Cat != "" {
		return r.CopyFile(ctx, env, c.Cat, options)
	}
	if c.Given() {
		return c.readPart(ctx, env, r, options)
	}
	if c.Emit == "stream" {
		stdout, err := env.BinaryStdout()
		if err != nil {
			return err
		}
		return r.Copy(ctx, stdout, options)
	}
	if err := r.Verify(ctx, options); err != nil {
		return err
	}
	if c.Against != "" {
		if err := c.compare(ctx, env, m); err != nil {
			return err
		}
	}
	return c.print(env, m)
}

func (c *command) readPart(ctx context.Context, env *cli.Env, r *bundle.Reader, options bundle.ReadOptions) error {
	selection, err := c.Select(env)
	if err != nil {
		return err
	}
	if c.Shallow && slices.Contains([]string{"digest", "list", "sizes"}, c.Emit) {
		entries, err := r.Manifest.Select(selection)
		if err != nil {
			return err
		}
		return c.printEntries(env, entries)
	}
	out := io.Discard
	if c.Emit == "stream" {
		if out, err = env.BinaryStdout(); err != nil {
			return err
		}
	}
	part, err := r.CopyPart(ctx, out, selection, options)
	if err != nil || c.Emit == "stream" {
		return err
	}
	return c.print(env, part)
}

func (c *command) settleFlags(env *cli.Env) error {
	switch {
	case c.Cat != "" && (c.Given() || c.Emit != "" || c.Test || c.Against != ""):
		return fault.Usage("--cat prints a file, so it excludes --only, --only-from, --emit, -t and --against")
	case c.Given() && c.Against != "":
		return fault.Usage("--against compares whole bundles").WithHint("pipe the part into a second hf-verify --against")
	case c.OnlyFrom == "-" && (cli.IsStdin(c.Bundle) || c.Lock == "-"):
		return fault.Usage("only one of the bundle, the lock and the paths can come from stdin")
	case c.Test && c.Emit != "" && c.Emit != "summary":
		return fault.Usage("-t means --emit summary, so it excludes --emit %s", c.Emit)
	case c.Against != "" && c.Emit == "stream":
		return fault.Usage("--against lists differences on stdout, so it excludes --emit stream")
	case c.Against == "-" && cli.IsStdin(c.Bundle):
		return fault.Usage("only one of the two bundles can come from stdin")
	case slices.Contains(c.ExcludeFrom, "-") && (cli.IsStdin(c.Bundle) || c.Lock == "-"):
		return fault.Usage("only one of the bundle, the lock and the patterns can come from stdin")
	case (c.Against == "" || holdsBundle(c.Against)) && (len(c.Exclude)+len(c.ExcludeFrom) > 0 || c.FollowLinks):
		return fault.Usage("--exclude, --exclude-from and --follow-links need --against DIR, a tree and not a bundle")
	case c.Emit != "":
	case c.Test || c.Against != "" || cli.IsTerminal(env.Stdout):
		c.Emit = "summary"
	default:
		c.Emit = "stream"
	}
	return bundleio.CheckDigestFlag(c.Digest)
}

func (c *command) print(env *cli.Env, m *bundle.Manifest) error {
	switch c.Emit {
	case "lock":
		return env.Print(m.Summary.Lock().Bytes())
	case "manifest":
		_, err := m.WriteTo(env)
		return err
	case "summary":
		return env.PrintJSON(m.Summary)
	}
	return c.printEntries(env, m.Entries)
}

func (c *command) printEntries(env *cli.Env, entries []bundle.Entry) error {
	switch c.Emit {
	case "digest":
		return env.Print([]byte(bundle.ContentDigest(entries) + "\n"))
	case "sizes":
		return bundleio.WriteSizes(env, entries)
	}
	return writeChecksums(env, entries)
}

// checksumEscapes are those of sha256sum, which marks such a line with a leading backslash.
var checksumEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

func writeChecksums(w io.Writer, entries []bundle.Entry) error {
	out := bufio.NewWriter(w)
	for _, e := range entries {
		if e.Dir {
			continue
		}
		mark, name := "", checksumEscapes.Replace(e.Path)
		if name != e.Path {
			mark = `\`
		}
		if name == "-" { // which sha256sum would take for stdin
			name = "./-"
		}
		fmt.Fprintf(out, "%s%x  %s\n", mark, e.SHA256, name)
	}
	return out.Flush()
}
