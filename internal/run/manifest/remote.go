package manifest

import "strings"

// Artifacts says where a Hugging Face Job writes its results.
type Artifacts struct {
	// NAMESPACE/NAME of a private Bucket.
	Bucket        string         `json:"bucket" rule:"required form=bucket"`
	TrialEvidence *TrialEvidence `json:"trial_evidence,omitempty"`
}

// BucketID returns the Bucket as NAMESPACE/NAME, whichever prefix it was written with.
func (a *Artifacts) BucketID() string {
	if strings.Count(a.Bucket, "/") == 1 {
		return a.Bucket
	}
	return strings.TrimPrefix(strings.TrimPrefix(a.Bucket, "hf://"), "buckets/")
}

// TrialEvidence bounds what harbor-hf captures of a trial. It is checked and carried.
type TrialEvidence struct {
	// The folder that is kept with each trial.
	WorkspaceRoot string `json:"workspace_root" rule:"required enum=/app"`
	// Carried, and not enforced.
	WorkspaceMaxNodes int `json:"workspace_max_nodes" rule:"required max=1000000"`
	// At most workspace_max_total_bytes. Carried, and not enforced.
	WorkspaceMaxFileBytes int64 `json:"workspace_max_file_bytes" rule:"required max=8589934592"`
	// Carried, and not enforced.
	WorkspaceMaxTotalBytes int64 `json:"workspace_max_total_bytes" rule:"required max=34359738368"`
	// Carried, and not enforced.
	WorkspaceMaxArchiveBytes int64 `json:"workspace_max_archive_bytes" rule:"required max=34359738368"`
	// Carried, and not enforced.
	WorkspaceCaptureTimeoutSeconds int `json:"workspace_capture_timeout_seconds" rule:"required max=3600"`
	// Carried, and not enforced.
	JudgeMaxRequestBytes int64 `json:"judge_max_request_bytes" rule:"required max=134217728"`
	// Carried, and not enforced.
	JudgeMaxResponseBytes int64 `json:"judge_max_response_bytes" rule:"required max=134217728"`
	// Carried, and not enforced.
	JudgeTimeoutSeconds int `json:"judge_timeout_seconds" rule:"required max=1200"`
	// Carried, and not enforced.
	JudgeMaxCallsPerExecution int `json:"judge_max_calls_per_execution" rule:"required max=64"`
}

// Publishing says where harbor-hf publishes results. It is checked and carried.
type Publishing struct {
	// The dataset of the results.
	Dataset string `json:"dataset" rule:"required"`
	// Who can read it.
	DatasetVisibility string `json:"dataset_visibility,omitempty" rule:"enum=private,public"`
	// Another dataset, which lists runs.
	IndexDataset string `json:"index_dataset,omitempty"`
	// Who can read that one.
	IndexDatasetVisibility string `json:"index_dataset_visibility,omitempty" rule:"enum=private,public"`
	// The evaluation that the run belongs to.
	EvaluationID string `json:"evaluation_id" rule:"required form=evaluation"`
	// The run's part in it.
	Role string `json:"role" rule:"required enum=final,component,diagnostic"`
	// Given exactly if role is component.
	ComponentKind string `json:"component_kind,omitempty" rule:"enum=base,correction"`
}

// Remote describes the Hugging Face Job.
type Remote struct {
	Job RemoteJob `json:"job" rule:"required"`
	// The commit of harbor-hf's own worker. Carried, and not acted on.
	Worker *Checkout    `json:"worker,omitempty"`
	Harbor RemoteHarbor `json:"harbor"`
}

// RemoteJob is the machine and the image of a Job.
type RemoteJob struct {
	// Who runs and pays for it. Its Bucket jobs-artifacts is the store.
	Namespace string `json:"namespace" rule:"required"`
	// An image with Harbor, pinned by digest. Without it the Job installs execution.harbor_version, by default 0.26.0.
	Image string `json:"image,omitempty" rule:"form=pinned"`
	// Its hardware.
	Flavor string `json:"flavor" rule:"default=cpu-basic"`
	// The time of each Job, on every target: at least execution.timeout_seconds + 4800. Without an image, or with models that have a name, the default grows to fit.
	TimeoutSeconds int `json:"timeout_seconds" rule:"default=10800 max=85800"`
	// The secret that reads the Hub.
	TokenSecretName string `json:"token_secret_name" rule:"default=HF_TOKEN enum=HF_TOKEN"`
}

// Checkout is a commit of a public GitHub repository, spelt as its author wrote it.
type Checkout struct {
	// OWNER/NAME or its https://github.com/ address.
	Repository string `json:"repository" rule:"required form=repository"`
	// A full commit.
	Revision string `json:"revision" rule:"required form=commit"`
}

// RemoteHarbor pins Harbor and sizes its sandboxes.
type RemoteHarbor struct {
	// The commit of Harbor, for an image that lacks it.
	Source Checkout `json:"source,omitzero"`
	// Carried: execution.environment decides.
	Environment string `json:"environment" rule:"default=hf-sandbox enum=hf-sandbox"`
	// The hardware of each sandbox.
	SandboxFlavor string `json:"sandbox_flavor" rule:"default=cpu-basic"`
	// When an idle sandbox ends. At most remote.job.timeout_seconds.
	SandboxIdleTimeoutSeconds int `json:"sandbox_idle_timeout_seconds" rule:"default=3600 max=86400"`
}
