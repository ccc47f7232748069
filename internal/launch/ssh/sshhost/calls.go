// Package sshhost is the far side of the ssh target: the hf-launch of the toolkit, at work on the host for one connection.
//
//	ROOT/toolkits/HASH/   the programs
//	ROOT/store/           a [local.Machine]: bundles, input packages, the Jobs' state and logs, and their results
//	ROOT/tasks/RUN_ID/    the workspace, which is never deleted
//	ROOT/runs/RUN_ID/     locks, and a script while it runs
//
// Nothing of ours lies in the workspace, so `git clone` finds it empty and `git clean` cannot lose a Job.
// Scripts run under a supervisor as Jobs do, so their limits hold, and all their processes end, even if this one is killed.
package sshhost

import (
	"path"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshlink"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// The calls. A string argument is a run id, unless it says otherwise.
const (
	PutObject sshlink.Method[Object, Done]      = "put-object"
	HasBundle sshlink.Method[source.Lock, bool] = "has-bundle"
	PutBundle sshlink.Method[source.Lock, Done] = "put-bundle" // uploads a bundle stream

	// Start prepares, verifies, starts the controller and waits until it is ready. It downloads a line for each step.
	Start sshlink.Method[StartOrder, launch.Job] = "start"
	// Abandon follows a Start that was cancelled. It ends what that one started, and returns its error.
	Abandon sshlink.Method[string, Done] = "abandon"
	// StopStart makes the Start of another connection fail, and waits for that.
	StopStart sshlink.Method[string, Done]         = "stop-start"
	Cleanup   sshlink.Method[ScriptOrder, Done]    = "cleanup"
	Cancel    sshlink.Method[JobName, Done]        = "cancel"
	Forget    sshlink.Method[string, Done]         = "forget"
	List      sshlink.Method[string, []launch.Job] = "list"
	Logs      sshlink.Method[LogOrder, Done]       = "logs" // downloads the log

	ReadOutput  sshlink.Method[string, Output] = "read-output"  // takes the file's name
	FetchOutput sshlink.Method[string, Done]   = "fetch-output" // downloads a tar of regular files
)

// Done is the result of a call that has none.
type Done bool

// Object is a file of the input package.
type Object struct {
	Key  string
	Data []byte
}

// Output is a small file of the results.
type Output struct {
	Found bool
	Data  []byte
}

// JobName names a Job.
type JobName struct{ RunID, ID string }

// LogOrder asks for a log from an offset on.
type LogOrder struct {
	JobName
	Offset int64
	Follow bool
}

// ScriptOrder asks for a script to be run in a run's workspace.
type ScriptOrder struct {
	RunID      string
	Repository workspace.Repository
	Text       string
	Secrets    launch.Secrets
	Timeout    time.Duration
}

// StartOrder asks for a Job.
type StartOrder struct {
	Prepare      ScriptOrder
	Request      plan.Job
	Secrets      launch.Secrets
	ReadyTimeout time.Duration
}

// Root is the directory of hfpipe on a host.
type Root string

// Machine returns the store in which Jobs run.
func (r Root) Machine() local.Machine { return local.Machine(path.Join(string(r), "store")) }

// Workspace returns the workspace of a run.
func (r Root) Workspace(runID string, repository workspace.Repository) workspace.Workspace {
	return workspace.Workspace{Path: path.Join(string(r), "tasks", runID), TaskBranch: "hfpipe/" + runID, Repository: repository}
}

func (r Root) state(runID string) string { return path.Join(string(r), "runs", runID) }
