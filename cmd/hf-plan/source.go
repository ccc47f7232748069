package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/planning/planreport"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/bundle"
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

// locate returns a directory source's path as it opens from here. A manifest that comes from a pipe lies nowhere,
// so its path starts here. Nothing is cleaned: after a symbolic link, .. is not the lexical parent.
func locate(operand, path string) string {
	if info, err := os.Stat(operand); err == nil && info.Mode().IsRegular() && !cli.IsStdin(operand) && !filepath.IsAbs(path) {
		dir, _ := filepath.Split(operand)
		path = dir + path
	}
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

type validateCommand struct {
	Manifest  string       `arg:"" optional:"" help:"The run manifest."`
	CheckPath bool         `help:"Fail, rather than warn, if the directory of a directory source does not open."`
	Target    string       `nonempty:"" placeholder:"TARGET" help:"Also demand what launching needs on local, hf or ssh://HOST."`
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
}

func (c *validateCommand) Run(_ context.Context, env *cli.Env) error {
	m, err := readManifest(env, c.Manifest)
	if err != nil {
		return err
	}
	if problem := checkDirectory(m, c.Manifest); problem != nil && c.CheckPath {
		return problem
	} else if problem != nil {
		env.Warn(problem)
	}
	result := validation{Valid: true, Name: m.Metadata.Name, SourceType: m.Request().Type, ManifestDigest: manifest.Digest(m)}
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

func checkDirectory(m *plan.Manifest, operand string) *fault.Error {
	request := m.Request()
	if request.Type != source.Directory {
		return nil
	}
	path := locate(operand, request.Path)
	dir, err := os.Open(path + "/.") // fails on anything but a directory, and cannot wait on a FIFO
	if err == nil {
		dir.Close()
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return m.Fault("benchmark.source.path", "not_found", "leads to %s, which does not open: %v", fault.Quote(path), err).
		WithHint("a relative path starts at the manifest's directory, and ~ and $NAME are not expanded")
}

type sourceCommand struct {
	Manifest string `arg:"" optional:"" help:"The run manifest."`
	Emit     string `enum:"request,lock" default:"request" placeholder:"request|lock" help:"lock prints the source lock of a package, bundle or Git source, unchecked."`
	Output   output `embed:""`
}

func (c *sourceCommand) Run(_ context.Context, env *cli.Env) error {
	m, err := readManifest(env, c.Manifest)
	if err != nil {
		return err
	}
	request := m.Request()
	if c.Emit == "lock" {
		lock, err := ownLock(m)
		if err != nil {
			return err
		}
		return c.Output.print(env, lock)
	}
	if request.Type != source.Directory {
		return c.Output.print(env, request)
	}
	if request.Path = locate(c.Manifest, request.Path); !utf8.ValidString(request.Path) {
		return fault.Reject("bad_name", "the manifest's directory has a name that is not UTF-8").At(c.Manifest).WithHint("run this from inside that directory")
	}
	if c.Output.Get == "" {
		return env.PrintJSON(request)
	}
	// A script may ask for an option that the manifest leaves out.
	return c.Output.print(env, manifest.DirectorySource{
		Type: string(request.Type), Path: request.Path, Bundling: m.Benchmark.Source.Directory.Bundling,
	})
}

func ownLock(m *plan.Manifest) (source.Lock, error) {
	lock, ok := m.Lock()
	if !ok {
		return lock, fault.Usage("the source lock of a directory comes from its content").
			WithHint("hf-plan source MANIFEST | hf-bundle --request - --emit lock writes it; plan with --source-lock FILE")
	}
	return lock, nil
}

type tasksCommand struct {
	Source     string       `arg:"" optional:"" name:"dir|bundle" help:"The parent of the task directories, a bundle directory, or a bundle stream."`
	AllowEmpty bool         `help:"Do not warn of a source without tasks. Planning refuses it, and says why."`
	Report     reportOutput `embed:""`
}

func (c *tasksCommand) Run(ctx context.Context, env *cli.Env) error {
	tasks, err := c.scan(ctx, env)
	if err != nil {
		return err
	}
	if empty := tasks.Empty(); empty != nil && !c.AllowEmpty {
		empty.Message = "the source " + empty.Message
		env.Warn(empty.Fault())
	}
	if c.Report.wantsReport(env) {
		return env.Print(tasks.Report())
	}
	return c.Report.Output.print(env, tasks)
}

func (c *tasksCommand) scan(ctx context.Context, env *cli.Env) (*planreport.Tasks, error) {
	exists := func(name string) bool {
		_, err := os.Lstat(c.Source + "/" + name)
		return err == nil
	}
	if !cli.IsStdin(c.Source) && exists(".") && (!exists(bundle.ManifestName) || !exists(bundle.PayloadName)) {
		dataset, err := harbor.ScanDir(ctx, c.Source)
		if err != nil {
			return nil, err
		}
		return planreport.NewTasks(dataset, nil), nil
	}
	r, err := bundleio.Open(env, c.Source)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	dataset, err := harbor.ScanBundle(ctx, r)
	if err != nil {
		return nil, err
	}
	return planreport.NewTasks(dataset, &r.Manifest.Summary), nil
}
