package sshhost

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/sys/proc"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	loginTimeout = time.Minute
	// printVariables puts a marker after whatever the profile has printed, and a NUL after each variable.
	printVariables = `printf '\0hfpipe\0'; for name; do [ -z "${!name+set}" ] || printf '%s=%s\0' "$name" "${!name}"; done`
)

// adoptLoginEnvironment takes the variables that a Job gets from a login shell, since sshd's PATH rarely finds Harbor.
// It follows the prepare script, which may have changed the profile.
func adoptLoginEnvironment(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	const pipeGrace = time.Second // for a child of the profile that holds the pipe
	cmd := proc.Command(limited, pipeGrace, "bash", append([]string{"-l", "-c", printVariables, "bash"}, local.Variables...)...)
	out, _ := cmd.Output() // the marker tells whether it worked
	_, variables, found := strings.Cut(string(out), "\x00hfpipe\x00")
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !found {
		return fault.Reject("ssh_profile", "a login bash does not get as far as running a command").
			WithHint("try `bash -l -c true` there; a profile may exit, exec or wait only when it is interactive")
	}
	for variable := range strings.SplitSeq(variables, "\x00") {
		name, value, ok := strings.Cut(variable, "=")
		if !ok {
			break
		}
		if home, err := os.UserHomeDir(); name == "PATH" && err == nil { // where uv and pipx put Harbor
			value += ":" + filepath.Join(home, ".local", "bin")
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
