package hftarget_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

var verdictLine = regexp.MustCompile(`(?m)^(PASS|FAIL) (\S+)`)

// accept runs scripts/acceptance, and returns the points that passed and those that failed.
func (s *site) accept(flags ...string) (result launchtest.Result, passed []string, failed string) {
	clitest.Need(s.t, "jq")
	clitest.Need(s.t, "curl")
	s.Git.Repository(launchtest.Repository).Commit("main", gittest.Dir(s.t, s.Tasks, "my $tasks"))
	commit := strings.Repeat("1", 40)
	result = s.Run(filepath.Join(clitest.Root(), "scripts", "acceptance"), slices.Concat([]string{
		"--namespace", launchtest.Namespace, "--image", "registry.example/runner@sha256:" + strings.Repeat("2", 64), "--harbor", commit,
		"--model", "acme/small-model@" + commit, "--provider=acme-cloud", "--judge", "acme/judge",
		"--repository", launchtest.Repository, "--path", "my $tasks", "--mirror", s.Git.URL,
	}, flags, []string{"--"}, s.Flags)...)
	for _, verdict := range verdictLine.FindAllStringSubmatch(result.Stdout, -1) {
		if verdict[1] == "PASS" {
			passed = append(passed, verdict[2])
		} else {
			failed = strings.TrimSpace(failed + " " + verdict[2])
		}
	}
	s.AssertAbsent(map[string][]byte{"the output": []byte(result.Stdout + result.Stderr)}, hubtest.Token, launchtest.JobToken)
	return result, passed, failed
}

func TestAcceptance(t *testing.T) {
	s := newSite(t)
	result, passed, _ := s.accept()
	if result.Code != 0 || len(passed) != 18 || len(s.hub.Jobs()) != 2 || !strings.Contains(result.Stdout, "'hf-job' '--input-digest'") {
		t.Errorf("exit %d, %d Jobs:\n%s%s", result.Code, len(s.hub.Jobs()), result.Stdout, result.Stderr)
	}
}

func TestAcceptanceStartsNothingOverItsBound(t *testing.T) {
	s := newSite(t)
	s.useSmallToolkit()
	if result, _, failed := s.accept("--max-cost", "0.01"); result.Code != 1 || failed != "1.3" || len(s.hub.Jobs()) > 0 {
		t.Errorf("%+v", result)
	}
}

func TestAcceptanceCancelsAJobOverItsTime(t *testing.T) {
	s := newSite(t)
	s.hub.HoldJobs()
	s.useSmallToolkit()
	result, _, failed := s.accept("--max-seconds", "1")
	if result.Code != 1 || failed != "1.6 1.7 1.8 1.9 1.10 1.11 1.12 2.3 2.4 2.6" || len(s.hub.Jobs()) != 2 || len(s.live()) > 0 {
		t.Errorf("%d live Jobs:\n%s%s", len(s.live()), result.Stdout, result.Stderr)
	}
}

func TestAcceptanceFindsALeakAndAWrongTask(t *testing.T) {
	s := newSite(t)
	// Once the canary has run, a secret turns up among its results, and Harbor starts to load other tasks.
	s.hub.Inject(func(r hubtest.Request) hubtest.Fault {
		if jobs := s.hub.Jobs(); len(jobs) == 1 && strings.HasSuffix(r.Path, "/logs") {
			s.hub.Put("acme/hfpipe-acceptance", "runs/"+jobs[0].Spec.Labels["harbor-hf-run"]+"/leak.txt", []byte(launchtest.JobToken))
			s.SetFaults(control.Fault{Kind: control.WrongDigest})
		}
		return hubtest.Fault{}
	})
	if result, _, failed := s.accept(); result.Code != 1 || !strings.HasPrefix(failed, "1.10 2.3") || !strings.HasSuffix(failed, "2.6") {
		t.Errorf("%s%s", result.Stdout, result.Stderr)
	}
}
