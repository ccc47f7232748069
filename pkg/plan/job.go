package plan

import (
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	jobVersion  = "hfpipe/job-request/v1"
	labelPrefix = "harbor-hf-"
)

// Job is the request for one Job. It holds the names of secrets, and never a value or a path of the operator's.
type Job struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/job-request/v1"`
	// Name tells the Jobs of a run apart: "controller", or the id of the wave or the part.
	Name        string      `json:"name"`
	RunID       string      `json:"run_id"`
	PlanDigest  string      `json:"plan_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	InputDigest string      `json:"input_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	SourceLock  source.Lock `json:"source_lock"`
	Wave        string      `json:"wave,omitempty"` // of a wave or a part; a controller runs them all
	LoadOnly    bool        `json:"load_only"`
	TrialCount  int         `json:"trial_count"`
	// ReusedCount is how many of its trials are carried over, and do not run.
	ReusedCount int `json:"reused_count,omitempty"`

	Command     []string          `json:"command"`
	Environment map[string]string `json:"environment"`
	SecretNames []string          `json:"secret_names"`
	Volumes     []Volume          `json:"volumes"`
	// Labels find the Job again. They are those of its first attempt; see [Job.Attempt].
	Labels         map[string]string `json:"labels"`
	TimeoutSeconds int               `json:"timeout_seconds"`
	Policy         Policy            `json:"policy"`

	// HarborVersion is the release that the Job must run, if one is pinned.
	HarborVersion string `json:"harbor_version,omitempty"`
	// Agents are the bundles of the agents' folders.
	Agents []AgentCode `json:"agents,omitempty"`

	// These come from the manifest's remote block, if it has one.
	Namespace        string `json:"namespace,omitempty"`
	Image            string `json:"image,omitempty"`
	Flavor           string `json:"flavor,omitempty"`
	HarborRepository string `json:"harbor_repository,omitempty"` // owner/name
	HarborRevision   string `json:"harbor_revision,omitempty"`
}

// Volume is a directory that a Job needs.
type Volume struct {
	Name      string `json:"name" jsonschema:"pattern=^(input|benchmark-source|output|agent-[0-9]+)$"`
	MountPath string `json:"mount_path"`
	ReadOnly  bool   `json:"read_only"`
	// Variable is the entry of the environment that holds MountPath. A target without mounts replaces its value.
	Variable string `json:"variable"`
	// Prefix is its folder in the store. The output has none.
	Prefix string `json:"prefix,omitempty"`
	// Bucket is NAMESPACE/NAME when the target is Hugging Face Jobs.
	Bucket string `json:"bucket,omitempty"`
}

// Jobs returns the run's requests for a target: local (or ""), hf, slurm or ssh://HOST.
func (r *Run) Jobs(target string) ([]Job, error) {
	kind, err := targetkind.Of(target)
	if err != nil {
		return nil, err
	}
	if err := r.Manifest.Launchable(kind == targetkind.Hub); err != nil {
		return nil, err
	}
	inputDigest, environment := r.InputDigest(), r.Manifest.Environment(kind == targetkind.Hub).Type
	secrets := r.secretNames(environment)
	if reuse := r.Lock.Reuse; reuse != nil && reuse.Environment != environment {
		return nil, fault.Reject("reuse_mismatch", "the reused trials ran in %s, and this target would run the rest in %s", reuse.Environment, environment).
			WithHint("plan the run again for this target")
	}
	var jobs []Job
	switch {
	case len(r.Lock.Parts) > 0:
		for _, part := range r.Lock.Parts {
			jobs = append(jobs, partJob(r.newJob(kind, inputDigest), part))
		}
	case r.Lock.Mode != Endpoint:
		jobs = []Job{r.controllerJob(r.newJob(kind, inputDigest))}
	default:
		work, _ := r.Work("")
		for i, part := range work {
			if i == 0 || part.Wave != work[i-1].Wave {
				jobs = append(jobs, waveJob(r.newJob(kind, inputDigest), part))
			}
		}
	}
	carried := r.carriedIDs()
	for i := range jobs {
		job := &jobs[i]
		r.fit(job, carried)
		job.SecretNames, job.Environment["HFPIPE_ENVIRONMENT"] = secrets, environment
		if job.LoadOnly {
			job.Command = append(job.Command, "--load-only")
		}
		*job = job.Attempt(1)
		if err := job.Validate(); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// newJob returns what the Jobs of a run have in common.
func (r *Run) newJob(kind targetkind.Kind, inputDigest string) Job {
	lock := r.Lock
	job := Job{
		SchemaVersion: jobVersion, RunID: lock.RunID, PlanDigest: lock.PlanDigest, InputDigest: inputDigest,
		SourceLock: lock.SourceLock, LoadOnly: lock.LoadOnly, Policy: lock.Policy(), HarborVersion: r.HarborVersion(), Agents: lock.Agents,
		Command:     []string{"hf-job", "--input-digest", inputDigest},
		Environment: map[string]string{"HFPIPE_TARGET": string(kind)},
		Labels:      map[string]string{labelPrefix + "run": runLabel(lock), labelPrefix + "plan": hexOf(lock.PlanDigest)[:16]},
		Volumes:     r.volumes(kind == targetkind.Hub, inputDigest),
	}
	for _, volume := range job.Volumes {
		job.Environment[volume.Variable] = volume.MountPath
	}
	if remote := r.Manifest.Remote; remote != nil {
		job.Namespace, job.Image, job.Flavor = remote.Job.Namespace, remote.Job.Image, remote.Job.Flavor
		job.HarborRepository = manifest.CanonicalRepository(remote.Harbor.Source.Repository)
		job.HarborRevision = remote.Harbor.Source.Revision
	}
	return job
}

func (r *Run) controllerJob(job Job) Job {
	job.Name, job.TrialCount = "controller", r.Lock.TrialCount()
	job.Labels[labelPrefix+"role"] = "run-controller"
	return job
}

func partJob(job Job, part Part) Job {
	job.Name, job.Wave, job.TrialCount = part.ID, part.ID, part.TrialCount
	job.Command = append(job.Command, "--wave", job.Wave)
	job.Labels[labelPrefix+"wave"] = job.Wave
	return job
}

// fit counts the trials that a Job finds done, and gives it the time of the waves in which it has any to run.
// carried holds the ids of the run's carried trials.
func (r *Run) fit(job *Job, carried map[string]bool) {
	work, _ := r.Work(job.Wave)
	busy := map[*Wave]bool{}
	for _, assignment := range work {
		for _, trial := range assignment.Shard.Trials {
			if carried[trial.ID] {
				job.ReusedCount++
			} else {
				busy[assignment.Wave] = true
			}
		}
	}
	e := &r.Manifest.Execution
	seconds := e.TimeoutSeconds * len(busy)
	if e.Controller != nil {
		seconds += e.Controller.ControllerReserveSeconds
	}
	switch remote := r.Manifest.Remote; {
	case remote == nil:
		job.TimeoutSeconds = min(max(seconds, e.TimeoutSeconds), math.MaxInt32)
	case r.Lock.Reuse != nil: // the timeout bounds the bill
		job.TimeoutSeconds = min(seconds+manifest.SetupSeconds, remote.Job.TimeoutSeconds)
	default:
		job.TimeoutSeconds = remote.Job.TimeoutSeconds
	}
}

func waveJob(job Job, first Assignment) Job {
	endpoint := first.Cell.Endpoint().Endpoint
	job.Name, job.Wave, job.TrialCount = first.Wave.ID, first.Wave.ID, first.Wave.TrialCount
	job.Command = append(job.Command, "--wave", job.Wave)
	job.Labels[labelPrefix+"wave"] = job.Wave
	job.Labels[labelPrefix+"endpoint"] = canonical.SHA256([]byte(endpoint.Namespace + "/" + endpoint.Name))[:32]
	return job
}

func (r *Run) volumes(onHub bool, inputDigest string) []Volume {
	var store, output string
	if onHub {
		store, output = r.Manifest.Remote.Job.Namespace+"/jobs-artifacts", r.Manifest.Artifacts.BucketID()
	}
	volumes := []Volume{{
		Name: "input", MountPath: "/input", ReadOnly: true, Variable: "HFPIPE_INPUT",
		Bucket: store, Prefix: storepath.Inputs + "/" + r.Lock.RunID + "/" + hexOf(inputDigest),
	}}
	if s := r.Lock.SourceLock.Source; s.Type == source.Bundle {
		volumes = append(volumes, Volume{
			Name: "benchmark-source", MountPath: "/benchmark-source", ReadOnly: true, Variable: "HFPIPE_SOURCE",
			Bucket: store, Prefix: storepath.Bundles + "/" + hexOf(s.ContentDigest),
		})
	}
	for i, code := range r.Lock.Agents {
		name := "agent-" + strconv.Itoa(i+1)
		volumes = append(volumes, Volume{
			Name: name, MountPath: "/" + name, ReadOnly: true, Variable: code.Variable,
			Bucket: store, Prefix: storepath.Bundles + "/" + hexOf(code.Source.ContentDigest),
		})
	}
	return append(volumes, Volume{Name: "output", MountPath: "/output", Variable: "HFPIPE_OUTPUT", Bucket: output})
}

// runLabel returns the run id, or a hash of one with a dot, which the Hub does not take in a label.
// A load-only run with a chosen id gets a hash too: its Jobs outlive a delete, and the full run of that id must not adopt them.
func runLabel(lock *RunLock) string {
	name := lock.RunID
	if lock.LoadOnly && lock.RunIDGiven {
		name += "/load-only"
	}
	if strings.ContainsAny(name, "./") {
		return "_" + canonical.SHA256([]byte(name))[:32]
	}
	return name
}

// Bundles returns the locks of the bundles that the Job reads: the source's, if it is one, and the agents'.
func (j Job) Bundles() []source.Lock {
	var locks []source.Lock
	if j.SourceLock.Source.Type == source.Bundle {
		locks = append(locks, j.SourceLock)
	}
	for _, code := range j.Agents {
		locks = append(locks, source.NewLock(code.Source))
	}
	return locks
}

// Attempt returns the request of the Job's nth start, counted from 1.
func (j Job) Attempt(n int) Job {
	j.Labels, j.Environment = maps.Clone(j.Labels), maps.Clone(j.Environment)
	number := strconv.Itoa(n)
	j.Labels[labelPrefix+"attempt"], j.Environment["HFPIPE_ATTEMPT"] = number, number
	if j.Wave == "" {
		j.Labels[labelPrefix+"controller-attempt"] = number
	}
	return j
}
