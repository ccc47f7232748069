package source

// Request is a source as a run manifest asks for it, validated but not yet resolved:
// what `hf-plan source` prints, and what hf-bundle and hf-gitpin take as --request.
// Only the fields of its type are set.
type Request struct {
	Type Type `json:"type" jsonschema:"enum=bundle,enum=directory,enum=git,enum=package"`

	// Path is the folder in a Git repository, or a directory that opens from the working directory.
	Path string `json:"path,omitempty"`

	Exclude     []string `json:"exclude,omitempty"`
	FollowLinks bool     `json:"follow_links,omitempty"`
	AllowKeys   []string `json:"allow_keys,omitempty"`
	Gitignore   bool     `json:"gitignore,omitempty"`
	// NotSecret names variables whose value is no secret.
	NotSecret []string `json:"not_secret,omitempty"`
	// Field is where the manifest has these options, for hints. Empty means benchmark.source.
	Field string `json:"field,omitempty"`
	// Only names the children of Path that are bundled. Empty means all.
	Only []string `json:"only,omitempty"`
	// Under is the name of the one folder of the bundle, which holds the files of Path: a single task.
	Under string `json:"under,omitempty"`

	ContentDigest  string `json:"content_digest,omitempty"`
	ManifestSHA256 string `json:"manifest_sha256,omitempty"`

	Repository string `json:"repository,omitempty"`
	Revision   string `json:"revision,omitempty"`

	Reference string `json:"reference,omitempty"`
}
