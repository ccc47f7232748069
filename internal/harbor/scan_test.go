package harbor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type files = harbortest.Files

// scanBoth scans a directory and its bundle, which must agree.
func scanBoth(t *testing.T, dir string) *Dataset {
	t.Helper()
	fromDir, err := Scanner{}.Dir(t.Context(), dir)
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
	fromBundle, err := Scanner{}.Bundle(t.Context(), reader)
	if err != nil || !reflect.DeepEqual(fromDir, fromBundle) {
		t.Fatalf("the directory gives\n%+v\nand its bundle\n%+v, %v", fromDir, fromBundle, err)
	}
	return fromDir
}

func scanOne(t *testing.T, task files) *Dataset {
	t.Helper()
	dir := t.TempDir()
	task.Write(t, filepath.Join(dir, "t"))
	return scanBoth(t, dir)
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
	got := scanBoth(t, dir)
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
