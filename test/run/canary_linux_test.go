package run

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// ancestry returns the arguments and environments of a process and its parents, up to its supervisor.
func ancestry(t *testing.T, pid int) (arguments, environments map[string][]byte) {
	arguments, environments = map[string][]byte{}, map[string][]byte{}
	for {
		read := func(name string) []byte {
			data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
			clitest.Must(t, err)
			return data
		}
		name := strings.TrimSpace(string(read("comm")))
		arguments[name], environments[name] = read("cmdline"), read("environ")
		if name == "hf-launch" {
			return arguments, environments
		}
		_, parent, _ := strings.Cut(string(read("status")), "PPid:")
		_, err := fmt.Sscan(parent, &pid)
		clitest.Must(t, err)
	}
}

func TestNoCredentialOfTheOperatorsReachesAnyProcess(t *testing.T) {
	t.Parallel()
	for _, from := range launchtest.Sources {
		t.Run(string(from), func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			manifest, seen := o.Manifest(from, plan.Provider), t.TempDir()
			// The double's folder is on every PATH, so this git sees each call: the operator's, the Job's and Harbor's.
			writeProgram(t, filepath.Join(o.Harbor.Dir, "git"), fmt.Sprintf(
				"#!/bin/sh\n{ echo \"$*\"; env; cat \"$HOME/.netrc\" \"$HOME/.gitconfig\"; } >>'%s/git' 2>&1\nexec '%s' \"$@\"\n", seen, clitest.Need(t, "git")))
			o.SetFaults(control.Fault{Kind: control.Pause, Times: 1}, control.Fault{Kind: control.Leak})
			run := o.Submit(manifest)

			arguments, environments := ancestry(t, o.Harbor.AwaitHang(t))
			if controller := string(environments["hf-harbor"]); !strings.Contains(controller, "HF_TOKEN="+launchtest.JobToken) {
				t.Errorf("the controller lacks its own secret: %q", controller)
			}
			secrets := []string{launchtest.Canary, launchtest.JobToken, launchtest.JudgeKey}
			o.AssertAbsent(environments, launchtest.Canary, launchtest.PathCanary)
			o.AssertAbsent(arguments, append(secrets, launchtest.PathCanary)...)
			o.AssertAbsent(launchtest.Files(t, o.TempDir), secrets...)

			o.SetFaults(control.Fault{Kind: control.Leak})
			o.Harbor.Resume(t)
			o.Wait(run.RunID, launch.Succeeded)
			o.AssertClean(run.RunID)
			git := launchtest.Files(t, seen)
			if o.AssertAbsent(git, launchtest.Canary); (len(git) > 0) != (from == source.Git) {
				t.Errorf("git was called: %v", len(git) > 0)
			}
		})
	}
}
