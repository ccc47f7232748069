// Command hf-extract writes the tree of a bundle, whole and checked or not at all.
package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type command struct {
	Dest   string   `arg:"" help:"The directory to create. It must be absent or empty."`
	From   string   `placeholder:"BUNDLE" nonempty:"" help:"Read a bundle directory or a stream file instead of stdin."`
	Lock   string   `placeholder:"FILE" nonempty:"" help:"Demand the bundle that this source lock names."`
	Digest string   `placeholder:"DIGEST" nonempty:"" help:"Demand this content digest, such as that of a part: hf-verify --shallow --only … --emit digest prints it."`
	Only   []string `sep:"none" placeholder:"PATH" help:"Write only this file or directory. The rest is still checked. Repeatable."`
}

func main() {
	bundleio.CollectLess()
	cli.Main(cli.Program{
		Name:    "hf-extract",
		Summary: "Write the tree of a bundle, checking every byte, and print its summary.",
		Details: `It trusts nothing upstream. The tree is built in a hidden directory and put in place only when
all holds, so DEST never appears after a failure.`,
		Examples: []string{
			"hf-stage get sha256:… | hf-verify | hf-extract ./out",
			"hf-extract ./out --from tasks.bundle --lock source.lock.json",
			"hf-extract ./one --from tasks.bundle --only count-lines",
		},
		Command: &command{},
	})
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	if c.Dest == "-" {
		return fault.Usage("DEST is a directory, and cannot be stdout").
			WithHint("hf-verify --cat PATH prints a file; write ./- for a directory of that name")
	}
	if err := bundleio.CheckDigestFlag(c.Digest); err != nil {
		return err
	}
	r, err := bundleio.OpenLocked(env, c.From, c.Lock)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := bundleio.CheckDigest(r.Manifest, c.Digest); err != nil {
		return err
	}
	if err := r.Extract(ctx, c.Dest, bundle.ExtractOptions{Only: c.Only, Progress: env.Progress("extracted")}); err != nil {
		return err
	}
	return env.PrintJSON(r.Manifest.Summary)
}
