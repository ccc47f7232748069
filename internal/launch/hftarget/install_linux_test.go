package hftarget_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// The real installer builds testdata/harbor, a package that needs no index, and whose harbor is the double.
func TestAnImageWithoutHarborGetsThePinnedRevision(t *testing.T) {
	s := newSite(t)
	python, _ := hubtest.Python()
	python = clitest.Need(t, python)
	if exec.Command(python, "-c", "import ensurepip").Run() != nil {
		clitest.Skip(t, python+" cannot make a virtual environment")
	}
	image, project := t.TempDir(), t.TempDir()
	clitest.Must(t, os.Symlink(python, filepath.Join(image, "python3")))
	clitest.Must(t, os.CopyFS(project, os.DirFS("testdata/harbor")))
	double := "DOUBLE=" + filepath.Join(s.Harbor.Dir, "harbor")
	s.hub.Image = []string{"PATH=" + image + ":/usr/bin:/bin", "PIP_NO_INDEX=1", "UV_NO_INDEX=1", "UV_PYTHON_DOWNLOADS=never", "GIT_EXEC_PATH=/nowhere", double}
	repository := s.Git.Repository("harbor-framework/harbor")
	pinned := repository.Commit("main", gittest.Dir(t, project, ""))
	clitest.Must(t, os.WriteFile(filepath.Join(project, "backend.py"), []byte("raise SystemExit('not the pinned revision')\n"), 0o644))
	broken := repository.Commit("main", gittest.Dir(t, project, ""))

	const unpinned = `harbor, revision: "0123456789abcdef0123456789abcdef01234567"`
	run := s.Submit(s.Manifest(source.Directory, plan.Provider, unpinned, `harbor, revision: "`+pinned+`"`))
	s.hub.WaitJobs()
	s.Wait(run.RunID, launch.Succeeded)
	s.AssertClean(run.RunID, hubtest.Token)

	clitest.Must(t, os.Remove(filepath.Join(image, "python3")))
	clitest.Must(t, os.Symlink("/bin/false", filepath.Join(image, "python3")))
	run = s.Submit(s.Manifest(source.Directory, plan.Provider, unpinned, `harbor, revision: "`+broken+`"`))
	s.hub.WaitJobs()
	s.Wait(run.RunID, launch.Failed)
	if log := s.Must("hf-run", "logs", run.RunID); !strings.Contains(log, "cannot install Harbor") || strings.Contains(log, launchtest.JobToken) {
		t.Error(log)
	}
}

func TestAManifestWithoutImageOrCommitGetsADefaultImageAndUV(t *testing.T) {
	s := newSite(t)
	clitest.Must(t, os.WriteFile(filepath.Join(s.Dir, "short.yaml"), []byte(`api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: short}
benchmark: {dataset: acme/examples, source: {type: directory, path: tasks}}
matrix: {agents: [oracle]}
artifacts: {bucket: `+launchtest.Bucket+`}
remote: {job: {namespace: `+launchtest.Namespace+`}}
`), 0o600))
	var spec hub.JobSpec
	clitest.Must(t, json.Unmarshal([]byte(s.Must("hf-run", s.SubmitArgs("short.yaml", "--dry-run", "--get", "jobs.request")...)), &spec))
	step := slices.Index(spec.Command, "hfpipe-with-harbor")
	if spec.DockerImage != "python:3.12" || step < 0 || spec.Command[step+1] != "uv" {
		t.Fatalf("got %+v", spec)
	}

	// In an image with only Python, the step installs uv before it becomes the Job's command.
	image := t.TempDir()
	clitest.Must(t, os.WriteFile(filepath.Join(image, "python3"), []byte(`#!/bin/sh
mkdir -p "$3/bin" && printf '#!/bin/sh\nln -s /bin/echo "${0%%/*}/$4"\n' >"$3/bin/pip" && chmod +x "$3/bin/pip"
`), 0o700))
	cmd := exec.Command("bash", append(slices.Clone(spec.Command[step-2:step+4]), "uv", "installed")...)
	cmd.Env = []string{"PATH=" + image + ":/usr/bin:/bin", "TMPDIR=" + t.TempDir()}
	if out, err := cmd.Output(); err != nil || string(out) != "installed\n" {
		t.Errorf("got %q, %v", out, err)
	}
}
