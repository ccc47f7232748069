package sshtarget

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/text/record"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	optionsSchema  = "hfpipe/ssh-options/v1"
	maxScriptBytes = 1 << 20

	defaultPrepareTimeout = 10 * time.Minute
	defaultReadyTimeout   = 15 * time.Minute
	maxTimeout            = 24 * time.Hour
	cleanupTimeout        = time.Minute
)

// Flags are the options as a user types them.
type Flags struct {
	Prepare         string         `group:"ssh" nonempty:"" placeholder:"FILE" help:"Run this bash script in the workspace before the Job, in place of the default checkout."`
	Cleanup         string         `group:"ssh" nonempty:"" placeholder:"FILE" help:"Run this bash script in the workspace on archive and delete."`
	PrepareEnv      []string       `group:"ssh" placeholder:"NAME" sep:"none" help:"Give both scripts this variable of yours, as a secret. Repeatable."`
	PrepareTimeout  *time.Duration `group:"ssh" placeholder:"10m" help:"How long the prepare script may take."`
	ReadyTimeout    *time.Duration `group:"ssh" placeholder:"15m" help:"How long the Job may take to load its source."`
	WorkspaceRepo   string         `group:"ssh" nonempty:"" placeholder:"REPO" help:"Check out this public repository, a GitHub owner/name or an https URL (default: the run's Git source)."`
	WorkspaceBranch string         `group:"ssh" nonempty:"" placeholder:"BRANCH" help:"The branch to start from."`
	WorkspaceCommit string         `group:"ssh" nonempty:"" placeholder:"COMMIT" help:"The commit to start from; with a branch, the commit that it must be at."`
	SSHConfig       string         `group:"ssh" nonempty:"" placeholder:"FILE" name:"ssh-config" help:"Have ssh read this file in place of ~/.ssh/config (default: $HFPIPE_SSH_CONFIG)."`
}

// Options are what launch.json keeps for the target: the text of the scripts, and the names of their secrets.
type Options struct {
	SchemaVersion         string   `json:"schema_version" jsonschema:"enum=hfpipe/ssh-options/v1"`
	Prepare               string   `json:"prepare,omitempty"`
	Cleanup               string   `json:"cleanup,omitempty"`
	PrepareEnv            []string `json:"prepare_env,omitempty"`
	PrepareTimeoutSeconds int      `json:"prepare_timeout_seconds,omitempty"`
	ReadyTimeoutSeconds   int      `json:"ready_timeout_seconds,omitempty"`
	WorkspaceRepo         string   `json:"workspace_repo,omitempty"`
	WorkspaceBranch       string   `json:"workspace_branch,omitempty"`
	WorkspaceCommit       string   `json:"workspace_commit,omitempty"`
	SSHConfig             string   `json:"ssh_config,omitempty"`
}

// TextReader reads a file that people edit. what names it in messages.
type TextReader func(name, what string, limit int64) ([]byte, error)

// Options reads the scripts, and returns nil if no flag was given.
func (f *Flags) Options(read TextReader) (json.RawMessage, error) {
	o := Options{
		PrepareEnv:    slices.Compact(slices.Sorted(slices.Values(f.PrepareEnv))),
		WorkspaceRepo: f.WorkspaceRepo, WorkspaceBranch: f.WorkspaceBranch, WorkspaceCommit: strings.ToLower(f.WorkspaceCommit),
	}
	var errs [5]error
	o.Prepare, errs[0] = readScript(read, f.Prepare)
	o.Cleanup, errs[1] = readScript(read, f.Cleanup)
	o.PrepareTimeoutSeconds, errs[2] = seconds("--prepare-timeout", f.PrepareTimeout)
	o.ReadyTimeoutSeconds, errs[3] = seconds("--ready-timeout", f.ReadyTimeout)
	if f.SSHConfig != "" {
		o.SSHConfig, errs[4] = fsys.Abs(f.SSHConfig)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if data, _ := json.Marshal(o); string(data) == `{"schema_version":""}` && f.Prepare+f.Cleanup == "" {
		return nil, nil
	}
	o.SchemaVersion = optionsSchema
	if err := o.validate(); err != nil {
		return nil, err
	}
	return canonical.Marshal(o)
}

func readScript(read TextReader, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	if info, err := os.Stat(name); name == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return "", fault.Usage("a script must be a regular file, since a submit reads it twice").At(name)
	}
	text, err := read(name, "a script", maxScriptBytes)
	if err == nil && (!utf8.Valid(text) || bytes.Contains(text, []byte{0})) {
		err = fault.Reject("script_invalid", "a script must be text in UTF-8").At(name).WithHint("save it as UTF-8")
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return "", err
	}
	return string(text), err
}

func seconds(flag string, d *time.Duration) (int, error) {
	if d == nil {
		return 0, nil
	}
	if *d < time.Second || *d > maxTimeout {
		return 0, fault.Usage("%s takes a duration from 1s to 24h", flag)
	}
	return int(d.Round(time.Second) / time.Second), nil
}

func parseOptions(data json.RawMessage) (Options, error) {
	o := Options{SchemaVersion: optionsSchema}
	if len(data) == 0 {
		return o, nil
	}
	if err := record.Parse(data, &o, "record_invalid", "record_invalid", optionsSchema); err != nil {
		return o, err
	}
	return o, o.validate()
}

var (
	fullCommit = regexp.MustCompile(`^[0-9a-f]{40}$`)
	// notABranch is what git check-ref-format refuses. In a refspec some of it would be syntax.
	notABranch = regexp.MustCompile(`[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|//|^/|[/.]$|(^|/)\.|\.lock(/|$)`)
)

func (o Options) validate() error {
	for _, name := range o.PrepareEnv {
		if !shell.IsName(name) { // it is not echoed: it may be NAME=VALUE
			return fault.Usage("--prepare-env takes the name of a variable: letters, digits and _").WithHint("export the value, and give only the name")
		}
		if secretscan.IsGitCredential(strings.TrimPrefix(name, plan.SecretVariable(""))) {
			return gitCredential(name)
		}
	}
	if _, err := cloneURL(o.WorkspaceRepo, ""); err != nil && o.WorkspaceRepo != "" {
		return err
	}
	switch {
	case notABranch.MatchString(o.WorkspaceBranch) || !utf8.ValidString(o.WorkspaceBranch):
		return fault.Usage("--workspace-branch: Git allows no branch called %q", o.WorkspaceBranch)
	case o.WorkspaceCommit != "" && !fullCommit.MatchString(o.WorkspaceCommit):
		return fault.Usage("--workspace-commit takes a full commit of 40 hex digits")
	case o.WorkspaceRepo != "" && o.WorkspaceBranch == "" && o.WorkspaceCommit == "":
		return fault.Usage("--workspace-repo needs --workspace-branch or --workspace-commit").WithHint("add, say, --workspace-branch main")
	}
	return nil
}

func gitCredential(name string) error {
	return fault.Reject("git_credential", "--prepare-env %s would send a Git credential", name).
		WithHint("none leaves this machine; keep a deploy key on the host for a private repository")
}

// cloneURL never echoes repository, which may hold a token.
func cloneURL(repository, mirror string) (string, error) {
	name := strings.TrimSuffix(strings.TrimPrefix(repository, "https://github.com/"), ".git")
	if (source.Source{Type: source.Git, Repository: name, Revision: strings.Repeat("0", 40), Path: "x"}).Validate() == nil {
		return anongit.CloneURL(mirror, name), nil
	}
	u, err := url.Parse(repository)
	if err != nil || anongit.CheckMirror(repository) != nil || !strings.HasPrefix(repository, u.Scheme+"://") || strings.ContainsFunc(repository, unicode.IsSpace) {
		return "", fault.Usage("--workspace-repo takes a GitHub owner/name, or an http or https URL without a user or a query").
			WithHint("it is fetched anonymously; name the branch with --workspace-branch")
	}
	return repository, nil
}

// repository returns what the workspace checks out: the one that was named, or else the run's Git source.
func (o Options) repository(s source.Source, mirror string) (workspace.Repository, error) {
	r := workspace.Repository{Branch: o.WorkspaceBranch, Commit: o.WorkspaceCommit}
	var err error
	switch {
	case o.WorkspaceRepo != "":
		r.URL, err = cloneURL(o.WorkspaceRepo, mirror)
	case s.Type == source.Git:
		r.URL, r.Commit = anongit.CloneURL(mirror, s.Repository), cmp.Or(r.Commit, s.Revision)
	case r != workspace.Repository{}:
		err = fault.Usage("the run has no Git source, so --workspace-branch and --workspace-commit need --workspace-repo")
	}
	return r, err
}

func duration(seconds int, otherwise time.Duration) time.Duration {
	if seconds <= 0 {
		return otherwise
	}
	return time.Duration(seconds) * time.Second
}
