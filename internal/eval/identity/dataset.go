package identity

import (
	"github.com/hfpipe/hfpipe/pkg/source"
)

// MaxTrials bounds the plan of one context, and the trials of one summary.
const MaxTrials = 500_000

// Dataset is the plan that a run is held to: every task, Attempts times.
type Dataset struct {
	ID           string `json:"dataset_id"`
	Version      string `json:"version"`
	SourceDigest string `json:"source_digest"`
	// TaskCount exceeds the number of Tasks when a job stopped before it named them all.
	TaskCount  int          `json:"task_count" jsonschema:"minimum=1"`
	Attempts   int          `json:"attempts" jsonschema:"minimum=1"`
	SourceLock *source.Lock `json:"source_lock,omitempty"`
	Tasks      []Task       `json:"tasks,omitempty"` // by name
}

// Task is a pinned task, under the name that Harbor's lock gives it.
type Task struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Planned returns the number of trials in the plan.
func (d Dataset) Planned() int { return d.TaskCount * d.Attempts }

// digest leaves out a bundle's manifest_sha256: it follows the compressor, and the same files are the same benchmark.
func (d Dataset) digest() string {
	var pinned source.Source
	if d.SourceLock != nil {
		pinned = d.SourceLock.Source
		pinned.ManifestSHA256 = ""
	}
	return Hash("dataset-source/v1", struct {
		Source   source.Source `json:"source,omitzero"`
		Tasks    []Task        `json:"tasks,omitempty"`
		Attempts int           `json:"attempts"`
	}{pinned, d.Tasks, d.Attempts})
}

func (d Dataset) validate(p *Problems) {
	p.Need(allSet(d.ID, d.Version), "dataset needs dataset_id and version")
	p.Need(d.TaskCount >= max(1, len(d.Tasks)), "dataset.task_count must be positive, and no less than the tasks listed")
	p.Need(d.Attempts >= 1, "dataset.attempts must be positive")
	p.Need(d.Attempts < 1 || d.TaskCount <= MaxTrials/d.Attempts, "dataset plans more than %d trials", MaxTrials)
	pinned := true
	for i, task := range d.Tasks {
		pinned = pinned && task.Name != "" && task.Digest != "" && (i == 0 || d.Tasks[i-1].Name < task.Name)
	}
	p.Need(pinned, "dataset.tasks must be sorted by name, each once and with a digest")
	if d.SourceLock != nil {
		_, err := source.ParseLock(d.SourceLock.Bytes())
		p.Need(err == nil, "dataset.source_lock is not a valid source lock")
	}
	p.Need(d.SourceDigest == d.digest(), "dataset.source_digest is not that of the source, tasks and attempts")
}
