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
	WorkspaceRoot                  string `json:"workspace_root" rule:"required enum=/app"`
	WorkspaceMaxNodes              int    `json:"workspace_max_nodes" rule:"required max=1000000"`
	WorkspaceMaxFileBytes          int64  `json:"workspace_max_file_bytes" rule:"required max=8589934592"`
	WorkspaceMaxTotalBytes         int64  `json:"workspace_max_total_bytes" rule:"required max=34359738368"`
	WorkspaceMaxArchiveBytes       int64  `json:"workspace_max_archive_bytes" rule:"required max=34359738368"`
	WorkspaceCaptureTimeoutSeconds int    `json:"workspace_capture_timeout_seconds" rule:"required max=3600"`
	JudgeMaxRequestBytes           int64  `json:"judge_max_request_bytes" rule:"required max=134217728"`
	JudgeMaxResponseBytes          int64  `json:"judge_max_response_bytes" rule:"required max=134217728"`
	JudgeTimeoutSeconds            int    `json:"judge_timeout_seconds" rule:"required max=1200"`
	JudgeMaxCallsPerExecution      int    `json:"judge_max_calls_per_execution" rule:"required max=64"`
}

// Publishing says where harbor-hf publishes results. It is checked and carried.
type Publishing struct {
	Dataset                string `json:"dataset" rule:"required"`
	DatasetVisibility      string `json:"dataset_visibility,omitempty" rule:"enum=private,public"`
	IndexDataset           string `json:"index_dataset,omitempty"`
	IndexDatasetVisibility string `json:"index_dataset_visibility,omitempty" rule:"enum=private,public"`
	EvaluationID           string `json:"evaluation_id" rule:"required form=evaluation"`
	Role                   string `json:"role" rule:"required enum=final,component,diagnostic"`
	ComponentKind          string `json:"component_kind,omitempty" rule:"enum=base,correction"`
}

// Remote describes the Hugging Face Job.
type Remote struct {
	Job    RemoteJob    `json:"job" rule:"required"`
	Worker *Checkout    `json:"worker,omitempty"`
	Harbor RemoteHarbor `json:"harbor"`
}

// RemoteJob is the machine and the image of a Job.
type RemoteJob struct {
	Namespace       string `json:"namespace" rule:"required"`
	Image           string `json:"image,omitempty" rule:"form=pinned"`
	Flavor          string `json:"flavor" rule:"default=cpu-basic"`
	TimeoutSeconds  int    `json:"timeout_seconds" rule:"default=10800 max=85800"`
	TokenSecretName string `json:"token_secret_name" rule:"default=HF_TOKEN enum=HF_TOKEN"`
}

// Checkout is a commit of a public GitHub repository, spelt as its author wrote it.
type Checkout struct {
	Repository string `json:"repository" rule:"required form=repository"`
	Revision   string `json:"revision" rule:"required form=commit"`
}

// RemoteHarbor pins Harbor and sizes its sandboxes.
type RemoteHarbor struct {
	Source                    Checkout `json:"source,omitzero"`
	Environment               string   `json:"environment" rule:"default=hf-sandbox enum=hf-sandbox"`
	SandboxFlavor             string   `json:"sandbox_flavor" rule:"default=cpu-basic"`
	SandboxIdleTimeoutSeconds int      `json:"sandbox_idle_timeout_seconds" rule:"default=3600 max=86400"`
}
