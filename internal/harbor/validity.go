package harbor

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
)

var supported = catalog.Supported()

// judge applies the rules of a release to a folder whose entries are sorted.
func (f *folder) judge(r catalog.Release) verdict {
	r = r.Nearest()
	if reason := f.whySkipped(r); reason != "" {
		return verdict{Task: Task{Name: f.name}, Reason: reason, HoldsTasks: f.config == nil && f.holdsTasks}
	}
	task := Task{
		Name:        f.name,
		Digest:      f.digest(r),
		FilesDigest: f.filesDigest(),
		DockerImage: f.config.root.table("environment").text("docker_image"),
		Needs:       f.needs(r),
		Variables:   f.config.variables(r),
		Defect:      f.defect(r),
	}
	for _, other := range supported {
		if other == r {
			continue
		}
		if reason := cmp.Or(f.whySkipped(other), f.defect(other)); reason != "" {
			task.Differences = append(task.Differences, Difference{other, reason})
		}
	}
	if f.gitignore != nil && f.gitignore.warning != "" {
		task.Warnings = []string{f.gitignore.warning}
	}
	return verdict{Task: task}
}

// whySkipped returns why Harbor does not take the folder for a task, or "".
func (f *folder) whySkipped(r catalog.Release) string {
	switch {
	case f.unreadable != "":
		return f.unreadable
	case f.config == nil && f.holdsTasks:
		return "it has no task.toml; the tasks inside it lie one level too deep"
	case f.config == nil:
		return "it has no task.toml"
	case f.config.refusal(r) != "":
		return f.config.refusal(r)
	case !utf8.ValidString(f.name):
		return "its name is not UTF-8"
	}
	return cmp.Or(f.whatIsMissing(r), f.badInput(r))
}

// maxNamed keeps a reason to one line.
const maxNamed = 5

func (f *folder) whatIsMissing(r catalog.Release) string {
	var missing []string
	hasEnvironment := f.has("environment")
	if r.Since(25) {
		hasEnvironment = f.hasDir("environment") || f.config.root.table("environment").text("docker_image") != ""
	}
	if !hasEnvironment {
		missing = append(missing, "environment/ (it may be empty, but Git keeps no empty directory)")
	}
	for _, step := range f.config.steps {
		if instruction := path.Join(step.dir, "instruction.md"); !f.has(instruction) {
			missing = append(missing, instruction)
		}
		verifier := f.verifierOf(step, r)
		if verifier.bringsTests {
			continue
		}
		own := path.Join(step.dir, "tests", verifier.script())
		script := cmp.Or(f.find(own), f.find("tests/"+verifier.script()))
		if script == nil {
			missing = append(missing, own)
		} else if excluded, _ := f.excludes(script); excluded && r.Since(25) {
			return "a " + layerName + " excludes " + script.path
		}
	}
	if len(missing) > maxNamed {
		missing = append(missing[:maxNamed], fmt.Sprintf("%d more", len(missing)-maxNamed))
	}
	if len(missing) > 0 {
		return "it lacks " + strings.Join(missing, ", ")
	}
	return ""
}

// badInput checks the trees that Harbor uploads, from 0.23.
func (f *folder) badInput(r catalog.Release) string {
	if !r.Since(23) || len(f.layers) == 0 && !slices.ContainsFunc(f.entries, func(e entry) bool { return e.link != nil }) {
		return ""
	}
	// The value says whether the tree is an image's build context, to which no .harborignore applies.
	trees := map[string]bool{"tests": false, "solution": false}
	for _, step := range f.config.steps {
		trees[step.dir] = false
	}
	for _, step := range f.config.steps {
		if v := f.verifierOf(step, r); v.separate && r.Since(24) && (!v.bringsTests || v.image == "") {
			trees[v.dir] = true
		}
	}
	for i := range f.entries {
		e := &f.entries[i]
		var input, context bool
		for dir := e.path; dir != "."; dir = path.Dir(dir) {
			isContext, listed := trees[dir]
			input, context = input || listed, context || isContext
		}
		if input {
			if reason := f.badEntry(e, r.Since(25), context); reason != "" {
				return reason
			}
		}
	}
	return ""
}

func (f *folder) badEntry(e *entry, layered, context bool) string {
	if layered {
		if excluded, err := f.excludes(e); err != nil {
			return err.Error()
		} else if excluded && !context {
			return ""
		}
	}
	switch {
	case e.link == nil:
		return ""
	case e.link.target == "":
		return "the symlink " + e.path + " leaves the task"
	case e.link.cycle:
		return "the symlink " + e.path + " forms a cycle"
	}
	return ""
}

// defect returns why Harbor fails on a folder that it takes for a task, or "".
func (f *folder) defect(r catalog.Release) string {
	if f.gitignore != nil && f.gitignore.err != nil {
		return "Harbor cannot read its .gitignore: " + f.gitignore.err.Error()
	}
	for _, name := range digestedFiles {
		if f.hasDir(name) && f.inDigest(name) {
			return name + " is a directory"
		}
	}
	for _, name := range digestedDirs {
		if r.Since(25) && f.hasFile(name) {
			return name + " is not a directory"
		}
	}
	if r.Since(25) && len(f.layers) > 0 {
		for i := range f.entries {
			if _, err := f.excludes(&f.entries[i]); err != nil {
				return err.Error()
			}
		}
	}
	return f.config.maskedSyntax(r)
}

// maskedSyntax finds a verifier's variable whose masking destroys the trial's result.
func (c *taskConfig) maskedSyntax(r catalog.Release) string {
	env := c.root.table("verifier").table("env")
	if len(env) == 0 {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if value := env.text(name); catalog.MaskingBreaksResults(r, name, value) {
			return fmt.Sprintf("Harbor takes verifier.env.%s for a secret and masks every %q in the trial's files, which breaks their JSON; rename the variable", name, value)
		}
	}
	return ""
}
