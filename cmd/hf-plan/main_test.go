package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
)

// Each script starts with the sample manifests and the example tasks.
func TestScripts(t *testing.T) {
	clitest.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		for _, name := range []string{sample.Oracle, sample.Provider, sample.Endpoint, sample.Package} {
			if err := os.WriteFile(filepath.Join(env.WorkDir, name), sample.Edit(name), 0o644); err != nil {
				return err
			}
		}
		return os.CopyFS(filepath.Join(env.WorkDir, "tasks"), os.DirFS(filepath.Join(clitest.Root(), "examples", "tasks")))
	}}, "hf-plan", "hf-bundle", "hf-verify")
}

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "validation", "Verdict on a run manifest", &validation{})
	clitest.Schema(t, "input-summary", "Summary of an input package", &packed{})
}

func TestTerminalGetsAReport(t *testing.T) {
	t.Parallel()
	program, manifest := filepath.Join(clitest.Bin(t, "hf-plan"), "hf-plan"), filepath.Join(t.TempDir(), "run.yaml")
	if err := os.WriteFile(manifest, sample.Edit(sample.Package), 0o644); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"valid, with a package source":    {"validate", manifest},
		"1 = 1 cell × 1 task × 1 attempt": {manifest},
		`"trial_count":1`:                 {manifest, "--emit", "json"},
		"primes      sha256:":             {"tasks", filepath.Join(clitest.Root(), "examples", "tasks")},
		"a run manifest":                  {"validate"},
	} {
		cmd := exec.Command(program, args...)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		shown, _ := io.ReadAll(terminal) // ends in an error when the command exits
		terminal.Close()
		if err := cmd.Wait(); !strings.Contains(string(shown), want) {
			t.Errorf("%v showed %q (%v), want %q", args, shown, err, want)
		}
	}
}

// TestManualsExamples runs the pipeline of the planning manual on the first manifest of the other one.
func TestManualsExamples(t *testing.T) {
	t.Parallel()
	blocks := func(page, language string) (texts []string) {
		text, _ := os.ReadFile(filepath.Join(clitest.Root(), "docs", "reference", page))
		for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
			texts = append(texts, string(block[1]))
		}
		return texts
	}
	manifests := blocks("run-manifest.md", "yaml")
	script := `ln -s "$1" tasks; printf %s "$2" > run.yaml; printf %s "$3" | hf-plan validate --target local` + "\n" +
		blocks("planning.md", "sh")[0] + `grep -q '"trial_count":3' jobs.jsonl`
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script, "-", filepath.Join(clitest.Root(), "examples", "tasks"), manifests[0], manifests[1])
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PATH="+clitest.Bin(t, "hf-plan", "hf-bundle", "hf-verify")+":"+os.Getenv("PATH"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
