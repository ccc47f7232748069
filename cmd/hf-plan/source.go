package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/planning/folders"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func readManifest(env *cli.Env, operand string) (*plan.Manifest, error) {
	data, err := env.ReadFile(operand, "a run manifest", manifest.MaxBytes)
	if err != nil {
		return nil, err
	}
	return plan.ParseManifest(cli.InputName(operand), data)
}

// base says where the relative paths of a manifest start.
type base struct {
	Base string `nonempty:"" placeholder:"DIR" help:"Where the manifest's relative paths start (default: its own directory)."`
}

// of returns that directory for a manifest. One that comes from a pipe lies nowhere, so its paths start here.
func (b base) of(operand string) folders.Base {
	if b.Base != "" {
		return folders.Base(strings.TrimSuffix(b.Base, "/") + "/")
	}
	if info, err := os.Stat(operand); err != nil || !info.Mode().IsRegular() || cli.IsStdin(operand) {
		return ""
	}
	dir, _ := filepath.Split(operand)
	return folders.Base(dir)
}

type validateCommand struct {
	Manifest  string       `arg:"" optional:"" help:"The run manifest."`
	CheckPath bool         `help:"Fail, rather than warn, if the directory of the source or of an agent does not open."`
	Target    string       `nonempty:"" placeholder:"TARGET" help:"Also demand what launching needs on local, hf, slurm or ssh://HOST."`
	Base      base         `embed:""`
	Report    reportOutput `embed:""`
}

// validation is what validate prints.
type validation struct {
	Valid          bool        `json:"valid"`
	Name           string      `json:"name"`
	SourceType     source.Type `json:"source_type" jsonschema:"enum=bundle,enum=directory,enum=git,enum=package"`
	ManifestDigest string      `json:"manifest_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// Namespace is that of the remote block, if there is one.
	Namespace string `json:"namespace,omitempty"`
	// AgentSources are the ids of the agents that have a folder to bundle.
	AgentSources []string `json:"agent_sources"`
}

func (c *validateCommand) Run(_ context.Context, env *cli.Env) error {
	m, err := readManifest(env, c.Manifest)
	if err != nil {
		return err
	}
	doubts, misspelt := m.CheckNames()
	missing := c.Base.of(c.Manifest).Check(m)
	if c.CheckPath && missing.Err() != nil {
		return missing
	}
	if list, ok := errors.AsType[*fault.List](misspelt); ok {
		doubts = append(doubts, list.Faults...)
	}
	for _, problem := range append(doubts, missing.Faults...) {
		env.Warn(problem)
	}
	result := validation{Valid: true, Name: m.Metadata.Name, SourceType: m.Request().Type, ManifestDigest: manifest.Digest(m), AgentSources: m.AgentSources()}
	if m.Remote != nil {
		result.Namespace = m.Remote.Job.Namespace
	} else if c.Report.Output.Get == "namespace" {
		return m.Launchable(true)
	}
	if c.Target != "" {
		kind, err := targetkind.Of(c.Target)
		if err = cmp.Or(err, m.Launchable(kind == targetkind.Hub)); err != nil {
			return err
		}
	}
	if c.Report.wantsReport(env) {
		return env.Print([]byte(fault.Quote(cli.InputName(c.Manifest)) + ": valid, with a " + string(result.SourceType) + " source\n"))
	}
	return c.Report.Output.print(env, result)
}

type sourceCommand struct {
	Manifest string `arg:"" optional:"" help:"The run manifest."`
	Emit     string `enum:"request,lock" default:"request" placeholder:"request|lock" help:"lock prints the source lock of a package, bundle or Git source, unchecked."`
	Agent    string `nonempty:"" placeholder:"ID" help:"Print the request for that agent's folder, in place of the tasks'."`
	Base     base   `embed:""`
	Output   output `embed:""`
}

func (c *sourceCommand) Run(_ context.Context, env *cli.Env) error {
	m, err := readManifest(env, c.Manifest)
	if err != nil {
		return err
	}
	if c.Emit == "lock" && c.Agent == "" {
		lock, err := ownLock(m)
		if err != nil {
			return err
		}
		return c.Output.print(env, lock)
	}
	request := m.Request()
	switch base := c.Base.of(c.Manifest); {
	case c.Agent != "":
		request, err = base.Agent(m, c.Agent)
	case request.Type == source.Directory && c.Output.Get != "type":
		request, err = base.Tasks(m)
	}
	if err != nil {
		return err
	}
	if c.Output.Get == "" || request.Type != source.Directory {
		return c.Output.print(env, request)
	}
	return c.Output.print(env, everyOption{request, orNone(request.Exclude), orNone(request.AllowKeys), request.FollowLinks})
}

// everyOption lets a script ask for an option that the manifest leaves out.
type everyOption struct {
	source.Request
	Exclude     []string `json:"exclude"`
	AllowKeys   []string `json:"allow_keys"`
	FollowLinks bool     `json:"follow_links"`
}

func orNone(list []string) []string { return append([]string{}, list...) }

func ownLock(m *plan.Manifest) (source.Lock, error) {
	lock, ok := m.Lock()
	if !ok {
		return lock, fault.Usage("the source lock of a directory comes from its content").
			WithHint("hf-plan source MANIFEST | hf-bundle --request - --emit lock writes it; plan with --source-lock FILE")
	}
	return lock, nil
}
