package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// shell runs a script, which must say nothing on stderr, in a folder that holds only run.yaml.
func shell(t *testing.T, bin, name, script string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "run.yaml"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(clitest.Need(t, name), append([]string{"-c", script}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LC_ALL=C.UTF-8", "TERM=dumb"}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%s %q: %v\n%s%s", name, args, err, out, stderr.String())
	}
	return string(out)
}

// Each script prints what its shell offers for a line. zsh completes only at a terminal, so it is given one.
var completers = map[string]string{
	"bash": `read -ra COMP_WORDS <<<"$0"; [[ $0 != *' ' ]] || COMP_WORDS+=(''); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		eval "$(${COMP_WORDS[0]} --completion bash)"; _${COMP_WORDS[0]//-/_}; echo "${COMPREPLY[@]}"`,
	"fish": `set program (string split ' ' $argv[1])[1]; $program --completion fish | source; complete -C $argv[1] | cut -f1`,
	"zsh": `program=${0%% *}; $program --completion zsh >~/_$program; zmodload zsh/zpty; zpty z zsh -f -i
		zpty -w z 'fpath=(~ $fpath); autoload compinit; compinit -uDC; all() { _main_complete; compstate[insert]=all; }; zle -C all complete-word all'
		zpty -w z 'keep() { print -r -- $BUFFER >~/line; BUFFER="echo DO\"\"NE"; }; zle -N keep; bindkey "^T" all "^K" keep; echo SE""T'
		zpty -r z seen '*SET*'; zpty -w z "$0"$'\C-t\C-k'; zpty -r z seen '*DONE*'; zpty -d z
		line=$(<~/line); print -r -- ${${line#${0% *}}//=}`,
}

func TestCompletions(t *testing.T) {
	bin := clitest.Bin(t, "hf-evidence", "hf-gate")
	for name, script := range completers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for line, want := range map[string]string{
				"hf-gate --completion f":        "fish",
				"hf-gate --va":                  "--vary",
				"hf-gate a --vary ":             "agent candidate model",
				"hf-evidence ba":                "baselines",
				"hf-evidence --for":             "--format",
				"hf-evidence -q context --mo":   "--mode",
				"hf-evidence context --mode pr": "promotion-eligible",
				"hf-evidence merge --co":        "--completion",
			} {
				args := []string{line}
				if name == "fish" {
					args = []string{"--", line}
				}
				offered := slices.Compact(slices.Sorted(strings.FieldsSeq(shell(t, bin, name, script, args...))))
				if got := strings.Join(offered, " "); got != want {
					t.Errorf("%q offers %q, want %q", line, got, want)
				}
			}
		})
	}
}

func TestARunIDCompletes(t *testing.T) {
	bin, stand := clitest.Bin(t, "hf-launch"), t.TempDir()
	// The index of runs is hf-launch's to test. This one only answers ids.
	lister := "#!/bin/sh\n[ \"$1\" = ids ] || exec " + bin + "/hf-launch \"$@\"\necho demo-1; echo other-2\n"
	clitest.Must(t, os.WriteFile(filepath.Join(stand, "hf-launch"), []byte(lister), 0o755))
	for name, script := range completers {
		args := []string{"hf-launch wait de"}
		if name == "fish" {
			args = append([]string{"--"}, args...)
		}
		if got := strings.TrimSpace(shell(t, stand, name, script, args...)); got != "demo-1" {
			t.Errorf("%s offers %q", name, got)
		}
	}
}

func TestEveryFlagOfEveryCommandIsInItsPageAndItsCompletions(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir(filepath.Join(clitest.Root(), "cmd"))
	if err != nil {
		t.Fatal(err)
	}
	programs := []string{"hf-run"}
	for _, entry := range entries {
		programs = append(programs, entry.Name())
	}
	bin := clitest.Bin(t, programs...)
	clitest.Need(t, "groff")
	for _, program := range programs {
		texts := map[string]string{"man": shell(t, bin, "bash", `set -o pipefail; $0 --man | groff -man -ww -Tutf8 -P-cbou`, program)}
		for name := range completers {
			clitest.Need(t, name)
			texts[name] = shell(t, bin, "bash", `$0 --completion $1 >script && $1 -n script && sed 's/ -l / --/' script`, program, name)
		}
		for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(shell(t, bin, "bash", "$0 --help", program), -1) {
			for name, text := range texts {
				if !strings.Contains(text, flag[1]) {
					t.Errorf("%s: %s lacks %s", program, name, flag[1])
				}
			}
		}
	}
}
