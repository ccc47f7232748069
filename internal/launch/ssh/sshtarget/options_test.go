package sshtarget

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

var someCommit = strings.Repeat("a", 40)

// nameAsText reads a script whose text is its name.
func nameAsText(name, _ string, _ int64) ([]byte, error) { return []byte(name), nil }

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "ssh-options", "The options of an SSH target in launch.json", Options{})
}

func TestFlags(t *testing.T) {
	for i, c := range []struct {
		Flags
		code string
	}{
		{Flags{Prepare: "true", Cleanup: " \n", PrepareEnv: []string{"_A1"}, SSHConfig: "config"}, ""},
		{Flags{PrepareTimeout: new(time.Second), ReadyTimeout: new(maxTimeout)}, ""},
		{Flags{PrepareTimeout: new(time.Second - 1)}, "usage"},
		{Flags{ReadyTimeout: new(maxTimeout + 1)}, "usage"},
		{Flags{Prepare: "-"}, "usage"},
		{Flags{Prepare: "\xff\xfet\x00"}, "script_invalid"},
		{Flags{PrepareEnv: []string{"KEY=hunter2"}}, "usage"},
		{Flags{PrepareEnv: []string{"1A"}}, "usage"},
		{Flags{PrepareEnv: []string{"GITHUB_TOKEN"}}, "git_credential"},
		{Flags{PrepareEnv: []string{"SSH_AUTH_SOCK"}}, "git_credential"},
		{Flags{PrepareEnv: []string{"GIT_CONFIG_VALUE_0"}}, "git_credential"},
		{Flags{WorkspaceRepo: "acme/tools"}, "usage"},
		{Flags{WorkspaceRepo: "acme/tools", WorkspaceCommit: strings.ToUpper(someCommit)}, ""},
		{Flags{WorkspaceRepo: "acme/tools", WorkspaceCommit: someCommit[1:]}, "usage"},
		{Flags{WorkspaceRepo: "https://u:hunter2@git.example/a", WorkspaceBranch: "main"}, "usage"},
		{Flags{WorkspaceRepo: "git@github.com:acme/tools", WorkspaceBranch: "main"}, "usage"},
		{Flags{WorkspaceRepo: "acme/tools", WorkspaceBranch: "-x;$(id)"}, ""},
		{Flags{WorkspaceRepo: "acme/tools", WorkspaceBranch: "a:refs/heads/b"}, "usage"},
	} {
		options, err := c.Options(nameAsText)
		if fault.CodeOf(err) != c.code || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("case %d: got %v, want %q", i, err, c.code)
		} else if err == nil {
			if err := clitest.Conforms("ssh-options", options); err != nil {
				t.Errorf("case %d: %v", i, err)
			}
		}
	}
	if options, err := new(Flags).Options(nameAsText); options != nil || err != nil {
		t.Errorf("no flag gave %s, %v", options, err)
	}
}

func TestBranchRuleIsGits(t *testing.T) {
	for _, name := range []string{"a/b", "-a", "a.b", "é$(x)'", "@", "a b", "a..b", "a/", "/a", "a//b", ".a", "a/.b", "a.", "a.lock", "a.lock/b", "a@{", "a*", "a[", `a\`, "a^", "a~", "a?"} {
		if valid := exec.Command(clitest.Need(t, "git"), "check-ref-format", "refs/heads/"+name).Run() == nil; valid == notABranch.MatchString(name) {
			t.Errorf("git's verdict on %q is %v", name, valid)
		}
	}
}

func TestTheWorkspacesRepository(t *testing.T) {
	git := source.Source{Type: source.Git, Repository: "acme/bench", Revision: someCommit, Path: "tasks"}
	for _, c := range []struct {
		Options
		source source.Source
		want   workspace.Repository
	}{
		{Options{}, source.Source{Type: source.Bundle}, workspace.Repository{}},
		{Options{WorkspaceBranch: "main"}, git, workspace.Repository{URL: "http://mirror/acme/bench.git", Branch: "main", Commit: someCommit}},
		{Options{WorkspaceRepo: "https://github.com/a/b", WorkspaceBranch: "b"}, git, workspace.Repository{URL: "http://mirror/a/b.git", Branch: "b"}},
		{Options{WorkspaceRepo: "https://git.example/a", WorkspaceBranch: "b"}, git, workspace.Repository{URL: "https://git.example/a", Branch: "b"}},
	} {
		if got, err := c.repository(c.source, "http://mirror"); got != c.want || err != nil {
			t.Errorf("got %+v, %v, want %+v", got, err, c.want)
		}
	}
	if _, err := (Options{WorkspaceBranch: "main"}).repository(source.Source{Type: source.Bundle}, ""); fault.KindOf(err) != fault.Misuse {
		t.Error(err)
	}
}

// FuzzOptions holds that options which are accepted read back the same.
func FuzzOptions(f *testing.F) {
	f.Add([]byte(`{"schema_version":"hfpipe/ssh-options/v1","prepare":"true\n","prepare_env":["A"],"workspace_repo":"a/b","workspace_branch":"main"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		options, err := parseOptions(data)
		if err != nil {
			return
		}
		written, _ := json.Marshal(options)
		if len(options.PrepareEnv) == 0 {
			options.PrepareEnv = nil
		}
		if again, err := parseOptions(written); err != nil || !reflect.DeepEqual(again, options) {
			t.Errorf("%+v reads back as %+v, %v", options, again, err)
		}
	})
}
