package harbor

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type files = harbortest.Files

// scanBoth scans a directory and its bundle, which must agree.
func scanBoth(t *testing.T, s Scanner, dir string) *Dataset {
	t.Helper()
	fromDir, err := s.Dir(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	var stream bytes.Buffer
	if _, err := bundle.Build(t.Context(), dir, &stream, bundle.BuildOptions{}); err != nil {
		t.Fatal(err)
	}
	reader, err := bundle.NewReader(&stream)
	if err != nil {
		t.Fatal(err)
	}
	fromBundle, err := s.Bundle(t.Context(), reader)
	if err != nil || !reflect.DeepEqual(fromDir, fromBundle) {
		t.Fatalf("the directory gives\n%+v\nand its bundle\n%+v, %v", fromDir, fromBundle, err)
	}
	return fromDir
}

func scanOne(t *testing.T, task files) *Dataset {
	t.Helper()
	return scanAs(t, "", task)
}

func scanAs(t *testing.T, r catalog.Release, task files) *Dataset {
	t.Helper()
	dir := t.TempDir()
	task.Write(t, filepath.Join(dir, "t"))
	return scanBoth(t, Scanner{Release: r}, dir)
}

func withConfig(toml string) files { return harbortest.MinimalTask().With(files{"task.toml": toml}) }

func TestDigestVectors(t *testing.T) {
	t.Parallel()
	for want, task := range harbortest.Vectors() {
		if got := scanOne(t, task); len(got.Tasks) != 1 || got.Tasks[0].Digest != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestWhatIsATask(t *testing.T) {
	t.Parallel()
	minimal := harbortest.MinimalTask()
	steps := files{"task.toml": "[[steps]]\nname='one'\n", "environment/": "", "steps/one/instruction.md": ""}
	padded := func(size int) string { return "#" + strings.Repeat(" ", size-1) }
	keys := func(count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "k%d = 1\n", i)
		}
		return text.String()
	}
	for name, c := range map[string]struct {
		task   files
		reason string // empty for a task
	}{
		"empty config":        {task: withConfig("")},
		"CRLF, unknown keys":  {task: withConfig("novel = 1\r\n[environment]\r\nother = [1]\r\n")},
		"lone CR":             {task: withConfig("a = 1\rb = 2\r")},
		"converted numbers":   {task: withConfig("[agent]\ntimeout_sec='12'\n[environment]\ncpus=2.0")},
		"empty environment":   {task: minimal.Without("environment/Dockerfile").With(files{"environment/": ""})},
		"ignored instruction": {task: minimal.With(files{".gitignore": "*.md"})},
		"separate verifier":   {task: withConfig("[verifier]\nenvironment_mode='separate'").Without("tests/test.sh").With(files{"tests/Dockerfile": ""})},
		"verifier container":  {task: withConfig("[verifier.environment]\ndocker_image='x'").Without("tests/test.sh")},
		"half a CPU":          {task: withConfig("[environment]\ncpus=0.5")},
		"image only":          {task: withConfig("[environment]\ndocker_image='x'").Without("environment/Dockerfile")},
		"keys at the limit":   {task: withConfig(keys(maxTOMLParts))},
		"windows":             {task: withConfig("[environment]\nos='windows'").With(files{"tests/test.bat": ""})},
		"step with own tests": {task: steps.With(files{"steps/one/tests/test.sh": ""})},
		"step, shared tests":  {task: steps.With(files{"tests/test.sh": ""})},
		"config at the limit": {task: withConfig(padded(maxSettingsBytes))},
		"rules at the limit":  {task: minimal.With(files{".gitignore": padded(maxSettingsBytes)})},

		"config past the limit": {withConfig(padded(maxSettingsBytes + 1)), "task.toml is larger than 4 MiB"},
		"rules past the limit":  {minimal.With(files{".gitignore": padded(maxSettingsBytes + 1)}), ".gitignore is larger"},
		"five parts missing":    {withConfig("steps = [{name='a'}, {name='b'}, {name='c'}, {name='d'}, {name='e'}]"), "steps/e/instruction.md"},
		"six parts missing":     {withConfig("steps = [{name='a'}, {name='b'}, {name='c'}, {name='d'}, {name='e'}, {name='f'}]"), "steps/e/instruction.md, 1 more"},
		"no config":             {minimal.Without("task.toml"), "no task.toml"},
		"config is a folder":    {minimal.Without("task.toml").With(files{"task.toml/": ""}), "no task.toml"},
		"bad TOML":              {withConfig("a = 1\nb = \n"), "task.toml:2 does not parse"},
		"byte order mark":       {withConfig("\ufeffa = 1"), "byte order mark"},
		"bare name":             {withConfig("[task]\nname='hello'"), "task.name"},
		"name with dots":        {withConfig("[task]\nname='a/b..c'"), "task.name"},
		"no name":               {withConfig("[task]"), "task.name"},
		"timeout in words":      {withConfig("[verifier]\ntimeout_sec='long'"), "verifier.timeout_sec of task.toml must be a number"},
		"keys past the limit":   {withConfig(keys(maxTOMLParts + 1)), "more than 20000 keys"},
		"deep arrays":           {withConfig("a=" + strings.Repeat("[", 1<<20)), "more than 20000 keys"},
		"unquoted version":      {withConfig("version = 1.0"), "version of task.toml must be a string"},
		"memory in GB":          {withConfig("[environment]\nmemory='2GB'"), "environment.memory of task.toml must be a number that ends in G"},
		"authors as names":      {withConfig("[task]\nname='a/b'\nauthors=['Ann']"), "task.authors of task.toml must be a list, each item a table"},
		"TOML 1.1":              {withConfig("\na = {b = 1,}"), "task.toml:2 does not parse: in TOML 1.0"},
		"script is excluded":    {minimal.With(files{"tests/.harborignore": "*.sh"}), ".harborignore excludes tests/test.sh"},
		"broken .harborignore":  {minimal.With(files{"tests/.harborignore": "!"}), "tests/.harborignore cannot be read"},
		"number as variable":    {withConfig("[verifier.env]\nA=1"), "verifier.env.A"},
		"text as table":         {withConfig("environment='docker'"), "environment of task.toml must be a table"},
		"nameless step":         {withConfig("[[steps]]"), "steps.name"},
		"all that is missing":   {files{"task.toml": ""}, "instruction.md, tests/test.sh"},
		"no environment":        {minimal.Without("environment/Dockerfile"), "lacks environment/"},
		"windows without .bat":  {withConfig("[environment]\nos='windows'"), "tests/test.bat"},
		"step without tests":    {steps, "steps/one/tests/test.sh"},
		"step without text":     {withConfig("[[steps]]\nname='two'"), "steps/two/instruction.md"},
	} {
		got := scanOne(t, c.task)
		if c.reason == "" && len(got.Tasks) != 1 || c.reason != "" && (len(got.Skipped) != 1 || !strings.Contains(got.Skipped[0].Reason, c.reason)) {
			t.Errorf("%s: got %+v, want the reason %q", name, got, c.reason)
		}
	}
}

func TestOnlyDirectChildrenCount(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, place := range []string{".", "b", "a-b", "a", "group/deep"} {
		harbortest.MinimalTask().Write(t, filepath.Join(dir, place))
	}
	got := scanBoth(t, Scanner{}, dir)
	var names []string
	for _, task := range got.Tasks {
		names = append(names, task.Name)
	}
	if strings.Join(names, " ") != "a a-b b" || !got.RootIsTask || !reflect.DeepEqual(got.Nested, []string{"group"}) || len(got.Skipped) != 3 {
		t.Errorf("got %+v", got)
	}
	if some, err := (Scanner{Want: func(name string) bool { return name == "b" }}).Dir(t.Context(), dir); err != nil || !reflect.DeepEqual(some.Tasks, got.Tasks[2:]) {
		t.Errorf("got %+v, %v", some, err)
	}
}

func TestWhatATaskAsksFor(t *testing.T) {
	t.Parallel()
	task := scanOne(t, withConfig(`
[metadata]
env = { NOTE = "${NOT_READ}" }
[environment]
docker_image = "alpine:3"
env = { A = "${BOTH:-x}", B = "${OPTIONAL:-}", C = "$PLAIN", D = "${LITERAL}/bin" }
[agent.env]
A = "${UNKNOWN_KEY}"
[verifier.env]
A = "${BOTH}"
[solution.env]
KEY = "${HF_TOKEN}"
`).With(files{"trajectory.json": "{}", "tests/.harborignore": "", ".gitignore": "\ufeff*.log"})).Tasks[0]
	want := []Variable{{Name: "BOTH"}, {Name: "HF_TOKEN", OracleOnly: true}, {Name: "OPTIONAL", HasDefault: true}}
	if task.DockerImage != "alpine:3" || !reflect.DeepEqual(task.Variables, want) || len(task.Warnings) != 1 {
		t.Errorf("got %+v", task)
	}
}

func TestLargeFileIsHashedWhole(t *testing.T) {
	t.Parallel()
	content := strings.Repeat("x", 2*readSize)
	a := scanOne(t, harbortest.MinimalTask().With(files{"environment/data": content + "a"}))
	b := scanOne(t, harbortest.MinimalTask().With(files{"environment/data": content + "b"}))
	if a.Tasks[0].Digest == b.Tasks[0].Digest {
		t.Error("the last byte had no effect")
	}
}

func TestLinksAndSpecialFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harbortest.MinimalTask().With(files{"tests/copy": "Say hi.\n"}).Write(t, filepath.Join(dir, "copied"))
	harbortest.MinimalTask().Write(t, filepath.Join(dir, "linked"))
	err := errors.Join(
		os.Symlink("../instruction.md", filepath.Join(dir, "linked/tests/copy")),
		os.Symlink("..", filepath.Join(dir, "linked/tests/loop")),
		os.Symlink("nowhere", filepath.Join(dir, "linked/tests/dangling")),
		syscall.Mkfifo(filepath.Join(dir, "linked/tests/fifo"), 0o644),
		syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o644),
		os.Symlink("copied", filepath.Join(dir, "alias")),
	)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Scanner{}.Dir(t.Context(), dir)
	if err != nil || len(got.Skipped) != 1 || got.Skipped[0].Reason != "the symlink tests/loop forms a cycle" {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = Scanner{Release: "0.22.0"}.Dir(t.Context(), dir)
	if err != nil || len(got.Tasks) != 3 || got.Tasks[0].Digest != got.Tasks[1].Digest || got.Tasks[1].Digest != got.Tasks[2].Digest {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := (Scanner{}).Dir(t.Context(), filepath.Join(dir, "absent")); fault.KindOf(err) != fault.Rejected {
		t.Errorf("an absent directory: %v", err)
	}
}

func TestDamagedBundleGivesNoTasks(t *testing.T) {
	t.Parallel()
	var stream bytes.Buffer
	if _, err := bundle.Build(t.Context(), filepath.Join(clitest.Root(), "examples/tasks"), &stream, bundle.BuildOptions{}); err != nil {
		t.Fatal(err)
	}
	data := stream.Bytes()
	data[bytes.Index(data, []byte{0x28, 0xb5, 0x2f, 0xfd})+40] ^= 1
	reader, err := bundle.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := (Scanner{}).Bundle(t.Context(), reader); got != nil || fault.KindOf(err) != fault.Rejected {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHarborignoreCountsFrom25(t *testing.T) {
	t.Parallel()
	task := harbortest.MinimalTask().With(files{
		"tests/.harborignore": "*.bin\n", "environment/.harborignore": "*.bin\n", "tests/sub/.harborignore": "!keep.bin\n",
		"tests/a.bin": "x\n", "tests/sub/keep.bin": "x\n", "environment/e.bin": "x\n",
	})
	for release, want := range map[catalog.Release]string{
		"0.24.9": "sha256:b48966e28f1aa6629c5c3b5e9deae5f085d903b8d8c4ec43f320c5b5af466ba9",
		"0.25.0": "sha256:050d2b486ab45e9baed9e196cebd383239c526af3e1b01e95134883b54b83b7c",
	} {
		if got := scanAs(t, release, task).Tasks[0].Digest; got != want {
			t.Errorf("%s: got %s, want %s", release, got, want)
		}
	}
}

func TestOtherReleasesThatDoNotRunATask(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		release catalog.Release
		task    files
		others  string
	}{
		{"", harbortest.MinimalTask(), ""},
		{"", withConfig("environment.cpus = 0.5"), "0.22 0.23 0.24"},
		{"", withConfig("environment.docker_image = 'x'").Without("environment/Dockerfile"), "0.22 0.23 0.24"},
		{"", withConfig("verifier.env.USE_AUTH = 'false'"), "0.22 0.23 0.24"},
		{"", withConfig("verifier.env.MAX_TOKENS = '2'"), "0.22"},
		{"0.22.0", withConfig("steps = [{name='aux'}]").With(files{"steps/aux/instruction.md": ""}), "0.23 0.24 0.25 0.26"},
		{"0.22.0", withConfig("verifier.environment_mode = 'separate'").Without("tests/test.sh"), "0.24 0.25 0.26"},
		{"0.22.0", harbortest.MinimalTask().With(files{"tests/.harborignore": "*"}), "0.25 0.26"},
	} {
		task := scanAs(t, c.release, c.task).Tasks[0]
		var others []string
		for _, d := range task.Differences {
			others = append(others, d.Release.Series())
		}
		if task.Defect != "" || strings.Join(others, " ") != c.others {
			t.Errorf("%q: got %+v, want %s", c.task["task.toml"], task, c.others)
		}
	}
}

func TestFilesDigestCoversWhatHarborsDoesNot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	base := harbortest.MinimalTask().With(files{"notes": "a"})
	for name, more := range map[string]files{"base": nil, "same": nil, "mode": nil, "note": {"notes": "b"}, "ignored": {"tests/m.pyc": ""}, "folder": {"tests/empty/": ""}} {
		base.With(more).Write(t, filepath.Join(dir, name))
	}
	clitest.Must(t, os.Chmod(filepath.Join(dir, "mode/tests/test.sh"), 0o755))
	tasks := scanBoth(t, Scanner{}, dir).Tasks
	digests, filesDigests := map[string]bool{}, map[string]bool{}
	for _, task := range tasks {
		digests[task.Digest], filesDigests[task.FilesDigest] = true, true
	}
	if len(digests) != 1 || len(filesDigests) != 5 || tasks[0].FilesDigest != tasks[5].FilesDigest {
		t.Errorf("got %+v", tasks)
	}

	clitest.Must(t, os.Symlink("../../same", filepath.Join(dir, "base/environment/shared")))
	linked, err := Scanner{}.Dir(t.Context(), dir)
	if err != nil || linked.Tasks[0].Digest != tasks[0].Digest || linked.Tasks[0].FilesDigest != "" {
		t.Errorf("with a folder outside the task: %+v, %v", linked, err)
	}
}

func TestCacheChangesNoResult(t *testing.T) {
	t.Parallel()
	dir, cached := t.TempDir(), Scanner{CacheDir: filepath.Join(t.TempDir(), "cache")}
	for _, name := range []string{"a", "b", "c"} {
		withConfig("verifier.env.A = '${A}'\nenvironment.cpus = 0.5").Write(t, filepath.Join(dir, name))
	}
	for _, edit := range []files{nil, nil, {"b/task.toml": "version = 1"}, {"b/task.toml": ""}, {"c/.gitignore": "*.md"}, {"a/environment/Dockerfile": "RUN x"}, {"d/e/task.toml": ""}} {
		edit.Write(t, dir)
		scanBoth(t, cached, dir)
	}
	cached.Release = "0.22.0"
	scanBoth(t, cached, dir)

	// Only a verdict that comes from the cache can be this one.
	entries, err := bundle.FromDir(dir, bundle.BuildOptions{}).Entries(t.Context())
	clitest.Must(t, err)
	children, _ := cached.listChildren(entries)
	cache := cached.openCache(children)
	keys := slices.Collect(maps.Keys(cache.known))
	cache.store(keys, slices.Repeat([]verdict{{Task: Task{Name: "planted"}}}, len(keys)))
	var stream bytes.Buffer
	_, err = bundle.Build(t.Context(), dir, &stream, bundle.BuildOptions{})
	clitest.Must(t, err)
	reader, err := bundle.NewReader(&stream)
	clitest.Must(t, err)
	if got, err := cached.Bundle(t.Context(), reader); err != nil || len(got.Tasks) != 4 || got.Tasks[3].Name != "planted" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// FuzzTaskConfig checks that a verdict depends neither on the order of a map nor on a comment ahead of the text.
func FuzzTaskConfig(f *testing.F) {
	f.Add("[task]\nname='a/b'\n[[steps]]\nname='s'\n[steps.verifier.env]\nA='${A}'\nB='${B:-c}'")
	f.Add("[environment]\ncpus='x'\nenv={A=1,B=2}\nmemory='1G'\nother=[07:32:00, \"\"\"a\\\"\"\"\"]")
	f.Fuzz(func(t *testing.T, text string) {
		judge := func(text string) verdict {
			return (&folder{name: "t", config: parseTaskConfig([]byte(text)), entries: []entry{
				{path: "environment", kind: dirEntry}, {path: "instruction.md", kind: fileEntry}, {path: "tests/test.sh", kind: fileEntry},
			}}).judge("")
		}
		plain, commented := judge(text), judge("# note\n"+text)
		if !reflect.DeepEqual(plain, judge(text)) || !reflect.DeepEqual(plain.Task, commented.Task) {
			t.Errorf("%+v, and behind a comment %+v", plain, commented)
		}
	})
}
