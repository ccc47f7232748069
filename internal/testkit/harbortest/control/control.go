// Package control holds the files through which a test steers and watches the Harbor double. Harbor's environment is
// an allowlist, so none of this can travel in a variable: the files lie beside the wrapper named harbor.
package control

import "encoding/json"

// Names in the double's directory.
const (
	SettingsName = "double.json" // a [Settings]; read at the start of each call, and optional
	CallsName    = "calls"       // 1.json, 2.json, …: a [Call] each
	KeptName     = "kept"        // a folder for each trial, with [Settings.Keep]
	WaitingName  = "waiting"     // holds the process id, once a call hangs or pauses
	ResumeName   = "resume"      // ends a pause
)

// Settings are the double's switches.
type Settings struct {
	Faults []Fault `json:"faults,omitempty"`
	// Packages stands in for the registry: from "org/name" to a directory of tasks.
	// A task's name there is its [task] name, or else org/DIRECTORY.
	Packages map[string]string `json:"packages,omitempty"`
	// Keep leaves a copy of each trial's files in [KeptName].
	Keep bool `json:"keep,omitempty"`
	// AskModel makes each trial that has a model post one chat completion to $OPENAI_BASE_URL, which must be on
	// loopback. Any answer but 200 is an exception of the trial.
	AskModel bool `json:"ask_model,omitempty"`
	// TrialSeconds is how long each trial takes. Trials run one at a time.
	TrialSeconds float64 `json:"trial_seconds,omitempty"`
}

// Fault is one thing that goes wrong.
type Fault struct {
	Kind Kind   `json:"kind"`
	Task string `json:"task,omitempty"` // empty: every task
	// Times is how often it happens for each task, over all calls. Zero is always.
	Times int `json:"times,omitempty"`
}

// Kind names a fault. Harbor exits 0 after all but Crash, Hang and Deaf.
type Kind string

// The faults.
const (
	Exception    Kind = "exception"     // the environment does not start
	AgentTimeout Kind = "agent-timeout" // AgentTimeoutError, beside the reward 0
	RewardZero   Kind = "reward-zero"
	NoReward     Kind = "no-reward" // neither an exception nor a reward
	WrongDigest  Kind = "wrong-digest"
	WrongAgent   Kind = "wrong-agent"
	WrongModel   Kind = "wrong-model"
	MissingTrial Kind = "missing-trial"
	ExtraTrial   Kind = "extra-trial"
	CutJSON      Kind = "cut-json"
	Crash        Kind = "crash" // exit 1 with no output; with a Task, on reaching that task
	Hang         Kind = "hang"  // within the trial, until SIGTERM; tasks run in order of name
	Deaf         Kind = "deaf"  // Hang, ignoring SIGTERM
	Pause        Kind = "pause" // Hang, until the file ResumeName exists
	Leak         Kind = "leak"  // the task prints its environment everywhere, and leaves a link to the settings
)

// Kinds lists every fault.
var Kinds = []Kind{
	Exception, AgentTimeout, RewardZero, NoReward, WrongDigest, WrongAgent, WrongModel,
	MissingTrial, ExtraTrial, CutJSON, Crash, Hang, Deaf, Pause, Leak,
}

// Call is what one run of the double was given.
type Call struct {
	PID    int             `json:"pid"`
	Args   []string        `json:"args"`
	Env    []string        `json:"env"`
	Config json.RawMessage `json:"config,omitempty"`
}
