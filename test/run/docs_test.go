package run

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v3"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	clitest.Scripts(t, testscript.Params{}, launchtest.Programs...)
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(clitest.Root(), name))
	clitest.Must(t, err)
	return string(data)
}

// block matches a fenced block, and the file name that the line before it may give.
var block = regexp.MustCompile("(?s)(?:`([\\w-]+)`:\n\n)?```(\\w+)\n(.*?)```")

func TestCookbook(t *testing.T) {
	t.Parallel()
	recipes := strings.Split(read(t, "docs/guide/cookbook.md"), "\n## ")[1:]
	if len(recipes) < 4 {
		t.Fatalf("found %d recipes", len(recipes))
	}
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			clitest.Need(t, "make")
			clitest.Need(t, "jq")
			o := launchtest.New(t)
			clitest.Must(t, os.WriteFile(filepath.Join(o.Dir, "run.yaml"), []byte(read(t, "examples/demo.yaml")), 0o644))
			for _, match := range block.FindAllStringSubmatch(recipe, -1) {
				switch file, language, text := match[1], match[2], match[3]; {
				case file != "":
					writeProgram(t, filepath.Join(o.Dir, file), text)
				case language == "sh":
					o.Must("bash", "-ec", text)
				case language == "yaml":
					var steps []struct{ Run string }
					clitest.Must(t, yaml.Unmarshal([]byte(text), &steps))
					o.Must("bash", "-ec", steps[0].Run)
				default:
					t.Fatalf("nothing runs this block:\n%s", text)
				}
			}
			if state := o.Must("bash", "-c", `hf-run status "$(hf-run ls --get run_id)" --get state`); state != "succeeded\n" {
				t.Errorf("its run is %s", state)
			}
		})
	}
}

// recipe returns the first block in that language under a heading of the cookbook, and an operator who has its files.
func recipe(t *testing.T, heading, language string) (*launchtest.Operator, string) {
	t.Helper()
	o := launchtest.New(t)
	clitest.Must(t, os.WriteFile(filepath.Join(o.Dir, "run.yaml"), []byte(read(t, "examples/demo.yaml")), 0o644))
	_, text, _ := strings.Cut(read(t, "docs/guide/cookbook.md"), "\n## "+heading)
	_, text, _ = strings.Cut(text, "```"+language+"\n")
	text, _, _ = strings.Cut(text, "```")
	return o, text
}

func TestTheMakefileLaunchesOnlyTheApprovedPlan(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "make")
	o, makefile := recipe(t, "A Makefile rule", "make")
	writeProgram(t, filepath.Join(o.Dir, "Makefile"), makefile)
	o.Must("bash", "-ec", `echo a > 'tasks/hello/tests/a name'; make plan; cp plan.json approved; echo b >> 'tasks/hello/tests/a name'`)
	if out := o.Must("bash", "-ec", `if make results 2>&1; then exit 1; fi; cmp plan.json approved; test -z "$(hf-run ls)"`); !strings.Contains(out, "hello") {
		t.Errorf("the refusal does not name the task:\n%s", out)
	}
}

func TestTheCIStepCancelsItsRunOnTERM(t *testing.T) {
	t.Parallel()
	o, text := recipe(t, "A CI step", "yaml")
	var steps []struct{ Run string }
	clitest.Must(t, yaml.Unmarshal([]byte(text), &steps))
	o.Harbor.Set(t, control.Settings{Faults: []control.Fault{{Kind: control.Hang}}})
	o.Must("bash", "-ec", "hf-run plan run.yaml > plan.json")
	step := o.Command("bash", "-ec", steps[0].Run)
	log, err := step.StdoutPipe()
	clitest.Must(t, err)
	clitest.Must(t, step.Start())
	_, _ = log.Read(make([]byte, 1)) // the log flows, so the trap is set
	clitest.Must(t, step.Process.Signal(syscall.SIGTERM))
	_, _ = io.Copy(io.Discard, log)
	if err, state := step.Wait(), o.Must("hf-run", "status", "latest", "--get", "state"); err == nil || state != "cancelled\n" {
		t.Errorf("the step ended with %v, and its run is %s", err, state)
	}
}

func TestExamples(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	commit := o.Git.Repository("acme/bench").Commit("main", gittest.Dir(t, o.Tasks, "tasks"))
	examples, _ := filepath.Glob(filepath.Join(clitest.Root(), "examples", "*.yaml"))
	for _, example := range examples {
		name := filepath.Base(example)
		text := strings.ReplaceAll(read(t, "examples/"+name), strings.Repeat("4", 40), commit)
		text = strings.ReplaceAll(text, harbortest.Newest, harbortest.Oldest) // the double's, so that nothing is installed
		clitest.Must(t, os.WriteFile(filepath.Join(o.Dir, name), []byte(text), 0o644))
		var flags []string
		if name == "provider.yaml" { // its model is at a real provider's address
			flags = []string{"--load-only"}
		}
		o.Wait(o.Submit(name, flags...).RunID, launch.Succeeded)
	}
	if len(examples) < 3 {
		t.Errorf("found only %q", examples)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	for _, installed := range []bool{true, false} {
		o := launchtest.New(t)
		if !installed {
			o.Env = append(o.Env, "PATH="+clitest.Bin(t)+":/usr/bin:/bin")
		}
		out := o.Must(filepath.Join(clitest.Root(), "examples", "demo.sh"), "demo")
		if strings.Contains(out, "harbor is not installed") == installed || (len(o.Harbor.Calls(t)) > 0) != installed || !strings.Contains(out, `"state":"succeeded"`) {
			t.Errorf("with Harbor installed: %v\n%s", installed, out)
		}
	}
}

func TestATerminalGetsAReport(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	submit := o.SubmitArgs(o.Manifest(source.Directory, plan.Provider), "--run-id", "mine")
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"plan", submit[1]}, "(?i)trials"},
		{append([]string{"submit", "--dry-run"}, submit[1:]...), `(?s)would upload: \d+ files.*/benchmark-source <- .*read-only.*HF_TOKEN from \$HARBOR_HF_JOB_TOKEN.*check passed`},
		{submit, `(?s)run +mine on local.*bundle +uploaded.*attempt 1: started.*hf-run wait mine`},
		{[]string{"wait", "mine"}, `(?s)mine on local: succeeded.*3 of 3 completed`},
		{[]string{"fetch", "mine"}, `summary +mine/summary.json`},
		{[]string{"ls"}, `RUN +STATE.*\nmine +succeeded +3/3 +0 +\S+ +20\S+ \S+ +local`},
		{[]string{"delete", "mine"}, `deleted +mine`},
	} {
		cmd := o.Command("hf-run", c.args...)
		terminal, err := pty.Start(cmd)
		clitest.Must(t, err)
		out, _ := io.ReadAll(terminal) // Linux ends it with EIO
		if err := cmd.Wait(); err != nil || !regexp.MustCompile(c.want).Match(out) || strings.Contains(string(out), `"run_id"`) {
			t.Errorf("%s: %v\n%s", c.args[0], err, out)
		}
		terminal.Close()
	}
}
