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
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type command struct {
	Bundle  string `arg:"" optional:"" nonempty:"" help:"A bundle directory, or a file that holds a bundle stream (default: stdin)."`
	Lock    string `placeholder:"FILE" nonempty:"" help:"Demand the bundle that this source lock names."`
	Digest  string `placeholder:"DIGEST" nonempty:"" help:"Demand this content digest, in any encoding."`
	Shallow bool   `help:"Check the payload's size and digest but do not decompress it. Enough ahead of hf-extract."`
	Emit    string `enum:"stream,summary,lock,manifest,list," default:"" placeholder:"WHAT" help:"What to print: stream (the default), summary, lock, manifest, or list for sha256sum -c."`
	Test    bool   `short:"t" help:"Only check, and print the summary."`

	Against            string `placeholder:"DIR|BUNDLE" nonempty:"" help:"Compare a tree or a second bundle with this one, and list each added, missing and changed path."`
	bundleio.Selection `group:"With --against DIR:"`
}

func main() {
	bundleio.CollectLess()
	cli.Main(cli.Program{
		Name:    "hf-verify",
		Summary: "Check a bundle's lock, manifest, payload and every file, and pass it on.",
		Details: `From a file or a directory it finishes checking before it writes a byte. From a pipe it streams.
Either way it withholds the end of its output until all holds. At a terminal it prints the summary.`,
		Examples: []string{
			"hf-verify --lock source.lock.json --shallow /benchmark-source | hf-extract ./tasks",
			"hf-verify -t tasks.bundle",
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
	if c.Digest != "" && c.Digest != m.Summary.ContentDigest {
		return fault.Reject("digest_mismatch", "the bundle's content digest is %s, not %s", m.Summary.ContentDigest, c.Digest)
	}
	options := bundle.ReadOptions{Shallow: c.Shallow, Progress: env.Progress("checked")}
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

func (c *command) settleFlags(env *cli.Env) error {
	switch {
	case c.Digest != "" && !canonical.IsDigest(c.Digest):
		return fault.Usage("--digest takes sha256: and 64 lower-case hex digits")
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
	return nil
}

func (c *command) print(env *cli.Env, m *bundle.Manifest) error {
	switch c.Emit {
	case "lock":
		return env.Print(m.Summary.Lock().Bytes())
	case "manifest":
		_, err := m.WriteTo(env)
		return err
	case "list":
		return writeChecksums(env, m)
	}
	return env.PrintJSON(m.Summary)
}

// checksumEscapes are those of sha256sum, which marks such a line with a leading backslash.
var checksumEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

func writeChecksums(w io.Writer, m *bundle.Manifest) error {
	out := bufio.NewWriter(w)
	for _, e := range m.Entries {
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
