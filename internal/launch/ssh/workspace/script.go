package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// DefaultPrepare runs in place of a blank prepare script.
const DefaultPrepare = "{{workspace.checkout}}\n"

// The most that is shown of a script's or a controller's output.
const (
	TailLines = 20
	TailBytes = 8 << 10
)

// Script is a prepare or cleanup script, ready to run.
type Script struct {
	Workspace Workspace
	File      string   // holds what [Workspace.Expand] returned
	Checkout  []string // the command that calls [Workspace.Checkout]
	Secrets   map[string]string
}

// placeholder leaves alone what Go templates, as in docker --format, are made of: a leading dot, a space, a quote.
var placeholder = regexp.MustCompile(`\{\{[ \t]*([A-Za-z_][\w.-]*)[ \t]*\}\}`)

const checkoutFunction = "hfpipe_checkout"

func (w Workspace) values() map[string]string {
	return map[string]string{
		"workspace.path": w.Path, "task.branch": w.TaskBranch,
		"repository.clone_url": w.URL, "repository.branch": w.Branch, "repository.commit": w.Commit,
	}
}

func variableOf(placeholder string) string {
	return "HFPIPE_" + strings.ToUpper(strings.ReplaceAll(placeholder, ".", "_"))
}

// Expand replaces the placeholders of a script, and fails if one has no value. name is for messages.
// A value enters as a quoted variable, so that it stays text whatever quotes stand around the placeholder.
func (w Workspace) Expand(name, script string) (string, error) {
	var faults fault.List
	var expanded strings.Builder
	values, number := w.values(), 0
	for line := range strings.Lines(script) {
		number++
		expanded.WriteString(placeholder.ReplaceAllStringFunc(line, func(match string) string {
			key := strings.Trim(match, "{} \t")
			value, known := values[key]
			switch {
			case value != "":
				return `"${` + variableOf(key) + `}"`
			case key == "workspace.checkout":
				return checkoutFunction
			case key == "controller.start" || key == "controller.install":
				return ""
			case key == "end" || key == "else": // of a Go template
			case known:
				faults.Add(fault.Reject("placeholder_unresolved", "{{%s}} has no value in this run", key).AtLine(name, number).
					WithHint("see --workspace-repo, --workspace-branch and --workspace-commit"))
			default:
				faults.Add(fault.Reject("placeholder_unresolved", "{{%s}} is not a placeholder", key).AtLine(name, number).
					WithHint("there are workspace.checkout, %s", strings.Join(slices.Sorted(maps.Keys(values)), ", ")))
			}
			return match
		}))
	}
	return expanded.String(), faults.Err()
}

// prelude follows the login profile, which thus neither sees the secrets nor replaces them.
func (s Script) prelude() string {
	variables := map[string]string{}
	maps.Copy(variables, s.Secrets)
	for key, value := range s.Workspace.values() {
		variables[variableOf(key)] = value
	}
	var text strings.Builder
	text.WriteString("set -e\n")
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(&text, "export %s\n", shell.Quote(name+"="+variables[name]))
	}
	fmt.Fprintf(&text, "%s() { %s; }\n", checkoutFunction, shell.Quote(s.Checkout...))
	fmt.Fprintf(&text, "cd -- %s\n. %s\n", shell.Quote(s.Workspace.Path), shell.Quote(s.File))
	return text.String()
}

// Run runs the script in a login shell that stops at the first error, and returns the end of its output, redacted.
// It is made to run under a supervisor, which sends TERM to the whole group and ends what the script leaves.
// Once ctx has ended, the shell has three seconds more.
func (s Script) Run(ctx context.Context) (tail string, err error) {
	orders, feed, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer orders.Close()
	go func() {
		defer feed.Close()
		_, _ = io.WriteString(feed, s.prelude())
	}()
	kept := &redact.Tail{Lines: TailLines, Bytes: TailBytes}
	output := redact.Every(slices.Collect(maps.Values(s.Secrets))...).LineWriter(kept)
	cmd := exec.CommandContext(ctx, "bash", "-l", "-c", `set +x; IFS= read -r -d '' -u 3 hfpipe || :; exec 3<&-; eval "unset hfpipe; $hfpipe"`)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, []*os.File{orders}
	cmd.Cancel, cmd.WaitDelay = nil, 3*time.Second
	if err = cmd.Run(); errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left a child that holds the pipe
		err = nil
	}
	output.Close()
	return kept.String(), err
}
