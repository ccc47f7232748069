package launch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Target runs the Jobs of one run. It decides nothing: what to start, adopt or cancel is decided by the launcher.
//
// An outage is a [fault.Environment] error, after which the next call connects again. A refused login is not.
type Target interface {
	Scheduler
	Volumes

	// Check fails unless the run could start here: the store fits, and the output is private. It writes nothing.
	Check(ctx context.Context) error

	// Preview says what Start would do with each request, and writes nothing. The run's Toolkit is set but not staged.
	Preview(ctx context.Context, requests []plan.Job) (Preview, error)

	// Close ends the connection, if there is one, and leaves the Jobs running.
	Close() error
}

// Scheduler starts, watches and ends Jobs. Its methods are called one at a time, except that List may be called while Logs follows.
type Scheduler interface {
	// Start creates one Job, after [Volumes.Stage].
	// It never sends a request twice: after any error the caller looks for the Job by its labels,
	// and calls again only if the error is [ErrNotStarted] and there is none.
	// A target that can tell that a Job with these labels exists returns that one, with Adopted set.
	Start(ctx context.Context, request plan.Job, secrets Secrets) (Job, error)

	// List returns the Jobs of the run in any order, ended ones too. Jobs of other runs do no harm.
	List(ctx context.Context) ([]Job, error)

	// Logs copies what a Job has printed to w. With follow it goes on until the Job ends.
	Logs(ctx context.Context, id string, follow bool, w io.Writer) error

	// Cancel ends a Job. One that has ended is no error.
	Cancel(ctx context.Context, id string) error
}

// BatchStarter is a Scheduler that starts several Jobs with one request to its service.
type BatchStarter interface {
	// StartAll is [Scheduler.Start] for each request, and returns the Jobs in their order. Each Job gets only its own secrets.
	StartAll(ctx context.Context, requests []plan.Job, secrets Secrets) ([]Job, error)
}

// ErrNotStarted is wrapped by a [Target.Start] that knows that it created nothing, and that another try may succeed.
var ErrNotStarted = errors.New("the Job was not created")

// Cleaner is a Target with a cleanup step. Archive and delete run it and then end the Jobs, whatever it returns.
type Cleaner interface {
	Cleanup(ctx context.Context) error
}

// Preparer is a Target that works for a while before a Job exists. Cancel calls StopStart before it lists the Jobs.
type Preparer interface {
	// StopStart makes another submitter's Start fail if it is running something, and returns once that has ended.
	StopStart(ctx context.Context) error
}

// Forgetter is a Target that keeps state of its own about a run. Delete calls Forget once all Jobs have ended.
// Results stay.
type Forgetter interface {
	Forget(ctx context.Context) error
}

// Collector is a Target whose machine keeps copies: of bundles, toolkits and results. It needs no request and no store.
type Collector interface {
	// Collect returns what the machine holds for no run, and with Delete removes it.
	Collect(ctx context.Context, opts CollectOptions) ([]Leftover, error)
}

// CollectOptions adjusts [Collector.Collect].
type CollectOptions struct {
	Delete  bool
	Results bool          // also delete results and workspaces, which otherwise are only listed
	Grace   time.Duration // spares what is younger
}

// Leftover is something that no run needs.
type Leftover struct {
	Kind    string // bundle, toolkit, upload, results or workspace
	URI     string
	Bytes   int64
	Deleted bool
}

// Examiner is a Target whose machine can be asked before a Job is paid for. It needs no request and no store.
type Examiner interface {
	// Doctor runs `hf-harbor doctor` on the machine, with the variables that a Job would have there but no secret.
	Doctor(ctx context.Context, exam Exam) (Diagnosis, error)

	// PreparesMachine reports whether a script of the user's runs before the Job, and so may install what the doctor looks for.
	PreparesMachine() bool
}

// Exam is one call of the doctor.
type Exam struct {
	Args        []string // after "hf-harbor doctor"
	Stdin       []byte
	Environment map[string]string // a request's
	// AfterPrepare runs the prepare script first. A Start on the same target then does not run it again.
	AfterPrepare bool
	// LeaveNothing is for a dry run: a toolkit that has to be sent is removed again when the target is closed.
	LeaveNothing bool
}

// Diagnosis is how the doctor ended.
type Diagnosis struct {
	Stdout, Stderr []byte
	ExitCode       int
}

// Opener returns the target that run.Target names. It makes no connection and writes nothing.
type Opener func(ctx context.Context, run *Run) (Target, error)

// Run is what a target is opened for. A target keeps the pointer: Toolkit is set after [Target.Arch].
type Run struct {
	runstore.Record
	Store objects.Store
	Reporter
}

// Reporter tells the user what does not end a command.
type Reporter interface {
	Note(code, format string, args ...any)
	Warn(f *fault.Error)
	Progress(label string) func(done, total int64)
}

// State is where a Job is in its life.
type State string

// The states. A target reports one that it does not know as Pending.
const (
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	// Missing is the state of a request for which there is no Job. No target reports it.
	Missing State = "missing"
)

// Ended reports whether s is final.
func (s State) Ended() bool { return s != Pending && s != Running }

// Reason says why a Job failed. It is empty where the target does not know.
type Reason string

// The reasons.
const (
	Exited      Reason = "exited" // with a code other than 0
	Signalled   Reason = "signalled"
	TimedOut    Reason = "timed_out"
	NotStarted  Reason = "not_started"
	Lost        Reason = "lost" // its machine or its supervisor went away
	OutOfMemory Reason = "out_of_memory"
	Preempted   Reason = "preempted"
)

// Job is a Job as its target sees it.
type Job struct {
	ID      string            `json:"id"`
	Labels  map[string]string `json:"labels"`
	Created time.Time         `json:"created"` // by the target's clock
	Started time.Time         `json:"started,omitzero"`
	Ended   time.Time         `json:"ended,omitzero"` // zero if the target does not know
	// Observed is the target's clock when it reported the Job, or zero. Ages are taken from it, so no two clocks need agree.
	Observed time.Time `json:"observed,omitzero"`
	State    State     `json:"state"`
	Reason   Reason    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"` // why it failed, or what it waits for
	URL      string    `json:"url,omitempty"`
	// Adopted says that Start found the Job and did not create it.
	Adopted bool `json:"adopted,omitempty"`
}

// Preview is a target's part of a dry run.
type Preview struct {
	Jobs []JobPreview // one for each request
	// MaxCostUSD is the most that all the Jobs can cost, as a decimal; "" where nothing is billed.
	MaxCostUSD string
}

// JobPreview is what one Start would do.
type JobPreview struct {
	// Request is what would be sent, without the values of secrets; nil if that is the Job request itself.
	Request json.RawMessage
	Mounts  []Mount
}

// Mount is where a volume comes from, and where the Job finds it.
type Mount struct {
	Source    string `json:"source"`
	MountPath string `json:"mount_path"`
	ReadOnly  bool   `json:"read_only"`
}
