package docs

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

// pagesOf says where the flags of a program stand, beside those that commands.md has for all.
var pagesOf = map[string][]string{
	"hf-broker": {"broker"}, "hf-bundle": {"bundles"}, "hf-evidence": {"evaluation"}, "hf-extract": {"bundles"},
	"hf-gate": {"gate"}, "hf-gitpin": {"git-sources"}, "hf-harbor": {"harbor"}, "hf-job": {"runs"}, "hf-launch": {"runs", "ssh"},
	"hf-plan": {"planning"}, "hf-run": {"runs"}, "hf-stage": {"stores"}, "hf-verify": {"bundles"},
}

var (
	flag       = regexp.MustCompile(`--[a-z][a-z-]*`)
	subcommand = regexp.MustCompile(`(?m)^  ([a-z]+)`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func inTree(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(filepath.Join(clitest.Root(), pattern))
		paths = append(paths, found...)
	}
	return paths
}

// help returns the help of a program and of each of its subcommands.
func help(t *testing.T, program string) string {
	t.Helper()
	ask := func(args ...string) string {
		out, err := exec.Command(program, append(args, "--help")...).Output()
		if err != nil {
			t.Fatalf("%s %s --help: %v", program, args, err)
		}
		return string(out)
	}
	text := ask()
	_, commands, _ := strings.Cut(text, "\nCommands:\n")
	commands, _, _ = strings.Cut(commands, "\nRun ")
	for _, command := range subcommand.FindAllStringSubmatch(commands, -1) {
		text += ask(command[1])
	}
	return text
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	t.Parallel()
	var programs []string
	for _, path := range inTree("cmd/*", "scripts/hf-*") {
		programs = append(programs, filepath.Base(path))
	}
	bin := clitest.Bin(t, programs...)
	for _, program := range programs {
		var named []string
		for _, page := range append([]string{"commands"}, pagesOf[program]...) {
			named = append(named, flag.FindAllString(read(t, inTree("docs/*/" + page + ".md")[0]), -1)...)
		}
		for line := range strings.Lines(help(t, filepath.Join(bin, program))) {
			line, _, _ = strings.Cut(strings.TrimSpace(line), "  ") // a description may speak of other programs
			if !strings.HasPrefix(line, "-") && !strings.HasPrefix(strings.ToLower(line), "usage:") {
				continue
			}
			for _, name := range flag.FindAllString(line, -1) {
				if !slices.Contains(named, name) {
					t.Errorf("%s takes %s, which %q do not name", program, name, pagesOf[program])
					named = append(named, name)
				}
			}
		}
	}
}
