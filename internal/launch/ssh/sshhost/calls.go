// Package sshhost is the far side of the ssh target: the hf-launch of the toolkit, at work on the host for one connection.
//
//	ROOT/toolkits/HASH/   the programs
//	ROOT/store/           a [local.Machine]: bundles, input packages, the Jobs' state and logs, and their results
//	ROOT/tasks/RUN_ID/    the workspace, which only a collection of results deletes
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
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// The calls, beside those of a store. A string argument is a run id.
const (
	Doctor  sshlink.Method[DoctorOrder, launch.Diagnosis]            = "doctor" // downloads a line for each step
	Collect sshlink.Method[launch.CollectOptions, []launch.Leftover] = "collect"

	// Start prepares, verifies, starts the controller and waits until it is ready. It downloads a line for each step.
	Start sshlink.Method[StartOrder, launch.Job] = "start"
	// Abandon follows a Start or a Doctor that was cancelled. It ends what that one started, and returns its error.
	Abandon sshlink.Method[string, Done] = "abandon"
	// StopStart makes the Start of another connection fail, and waits for that.
	StopStart sshlink.Method[string, Done]         = "stop-start"
	Cleanup   sshlink.Method[ScriptOrder, Done]    = "cleanup"
	Cancel    sshlink.Method[JobName, Done]        = "cancel"
	Forget    sshlink.Method[string, Done]         = "forget"
	List      sshlink.Method[string, []launch.Job] = "list"
	Logs      sshlink.Method[LogOrder, Done]       = "logs" // downloads the log
)

// Done is the result of a call that has none.
type Done bool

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

// DoctorOrder asks for the doctor. Prepare is used only with [launch.Exam.AfterPrepare].
type DoctorOrder struct {
	Exam    launch.Exam
	Prepare ScriptOrder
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
	return workspace.Workspace{Path: path.Join(r.workspaces(), runID), TaskBranch: "hfpipe/" + runID, Repository: repository}
}

func (r Root) workspaces() string { return path.Join(string(r), "tasks") }

func (r Root) state(runID string) string { return path.Join(string(r), "runs", runID) }
