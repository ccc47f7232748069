package harborflags

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func (d *draft) chooseTasks(ctx context.Context, f *Flags) error {
	if f.Path != "" || f.Repository != "" { // as in Harbor, they replace the config's dataset with its filters
		d.path, d.benchmark = f.Path, mapping()
	}
	if f.Repository != "" {
		d.useRepository(f.Repository)
	}
	if d.path == "" && d.benchmark.get("source").empty() {
		return fault.Usage("there are no tasks to run").WithHint("give a MANIFEST, or name their folder with -p DIR")
	}
	source := d.benchmark.block("source")
	if len(f.Include) > 0 {
		d.benchmark.take("task_names")
		d.benchmark.add("task_names", f.Include...)
	}
	if d.benchmark.add("exclude_task_names", f.Exclude...); f.MaxTasks != "" {
		d.benchmark.put("max_tasks", literal(f.MaxTasks))
	}
	d.name = cmp.Or(f.Name, d.name)
	if d.path == "" {
		return nil
	}
	absolute, err := filepath.Abs(d.path)
	d.name = cmp.Or(d.name, filepath.Base(absolute))
	source.put("type", text("directory"))
	putFolder(ctx, source, d.path)
	if len(d.benchmark.Content) > 2 {
		source.put("selected_only", plain("true"))
	}
	return err
}

// useRepository makes the source a folder of REPOSITORY@COMMIT: the draft's path, or Harbor's default.
func (d *draft) useRepository(spec string) {
	repository, revision, _ := strings.Cut(spec, "@")
	source := d.benchmark.block("source")
	source.put("type", text("git"))
	source.put("repository", text(repository))
	source.put("revision", text(cmp.Or(revision, "HEAD")))
	source.put("path", text(path.Clean(cmp.Or(d.path, "tasks"))))
	d.path, d.name = "", cmp.Or(d.name, path.Base(repository))
}

// putFolder gives a source its path, and switches gitignore on inside a clone.
func putFolder(ctx context.Context, source node, folder string) {
	if folder = shortened(folder); folder == "." {
		folder = "./"
	}
	source.put("path", text(folder))
	// 1 means a clone that does not ignore the folder itself, as it may a downloaded dataset.
	err := exec.CommandContext(ctx, "git", "-C", folder, "check-ignore", "--quiet", ".").Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		source.put("gitignore", plain("true"))
	}
}

// shortened makes a path below the working directory relative, since a manifest is stored with its run.
func shortened(name string) string {
	here, _ := os.Getwd() // without it nothing is below it
	if relative, err := filepath.Rel(here, name); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return name
}

// attachCode gives an agent the folder that holds its class and its skills: the one that was named,
// or else just those parts of the working directory.
func attachCode(ctx context.Context, agent node, folder string) error {
	var parts []string
	for _, skill := range agent.get("skills").items() {
		if strings.Contains(skill.Value, "://") {
			continue
		} else if _, err := os.Stat(skill.Value); err != nil {
			return fault.Reject("not_found", "there is no such folder of skills").At(skill.Value).
				WithHint("skills from GitHub must be pinned: https://github.com/OWNER/NAME/tree/COMMIT/PATH")
		}
		from, _ := filepath.Abs(folder)
		to, _ := filepath.Abs(skill.Value)
		if relative, err := filepath.Rel(from, to); err == nil {
			*skill.Node, parts = *text(relative).Node, append(parts, relative)
		}
	}
	if module, _, found := strings.Cut(strings.ReplaceAll(agent.scalar("import_path"), ":", "."), "."); found {
		for _, name := range []string{module, module + ".py"} {
			if _, err := os.Stat(name); err == nil {
				parts = append(parts, name)
			}
		}
	}
	if folder == "" && len(parts) == 0 {
		return nil
	}
	source := agent.block("source")
	if putFolder(ctx, source, cmp.Or(folder, ".")); folder == "" {
		source.add("exclude", allBut(parts)...)
	}
	source.add("exclude", "__pycache__/")
	return nil
}

var patternEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)

// allBut returns gitignore patterns that leave out everything except the paths.
func allBut(paths []string) (patterns []string) {
	if slices.Contains(paths, ".") {
		return nil
	}
	for _, kept := range paths {
		for name := kept; name != "." && name != "/"; name = path.Dir(name) {
			parent := path.Dir(name)
			if !slices.ContainsFunc(paths, func(other string) bool { return strings.HasPrefix(parent+"/", other+"/") }) {
				patterns = append(patterns, path.Join("/", patternEscapes.Replace(parent), "*"), "!/"+patternEscapes.Replace(name))
			}
		}
	}
	// A later pattern wins, so each exception must follow every wildcard.
	slices.SortStableFunc(patterns, func(a, b string) int { return cmp.Compare(b[0], a[0]) })
	return slices.Compact(patterns)
}
