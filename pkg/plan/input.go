package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// The files of an input package.
const (
	ManifestName      = "manifest.yaml"
	SourceLockName    = "source.lock.json"
	RunLockName       = "run.lock.json"
	InputManifestName = "input-manifest.json"
)

// Package is a Job's input package: the bytes of its four files, by name.
type Package map[string][]byte

// inputManifest is input-manifest.json.
type inputManifest struct {
	SchemaVersion string               `json:"schema_version" jsonschema:"enum=harbor-hf/run-input/v1alpha1"`
	RunID         string               `json:"run_id"`
	PlanDigest    string               `json:"plan_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	Files         map[string]inputFile `json:"files"`
	InputDigest   string               `json:"input_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
}

type inputFile struct {
	Bytes  int    `json:"bytes"`
	SHA256 string `json:"sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`
}

// listed are the files that the input manifest covers.
var listed = []string{ManifestName, RunLockName, SourceLockName}

func (p Package) files() map[string]inputFile {
	files := map[string]inputFile{}
	for _, name := range listed {
		files[name] = inputFile{len(p[name]), canonical.SHA256(p[name])}
	}
	return files
}

// Digest returns the input digest, which a Job's command carries. It is computed from the bytes.
func (p Package) Digest() string { return manifest.Digest(p.files()) }

// Pack returns the run's input package.
func (r *Run) Pack() Package {
	p := Package{ManifestName: r.Manifest.Text(), SourceLockName: r.Lock.SourceLock.Bytes(), RunLockName: r.Lock.Bytes()}
	p[InputManifestName] = r.inputManifest(p.files())
	return p
}

// InputDigest returns the digest of [Run.Pack].
func (r *Run) InputDigest() string {
	if r.inputDigest != "" {
		return r.inputDigest
	}
	return r.Pack().Digest()
}

func (r *Run) inputManifest(files map[string]inputFile) []byte {
	text, _ := canonical.MarshalIndent(inputManifest{ // strings and integers always encode
		"harbor-hf/run-input/v1alpha1", r.Lock.RunID, r.Lock.PlanDigest, files, manifest.Digest(files),
	})
	return text
}

func damaged(name, code, format string, args ...any) *fault.Error {
	return fault.Reject(code, format, args...).At(name).WithHint("an input package is never edited: make a new one with hf-plan pack")
}

// Check verifies a package, plans its run again, and demands the very bytes of its run lock.
//
// A package that was rewritten as a whole passes all of that, so inputDigest must come from outside it.
// "" leaves that one comparison out.
func Check(p Package, inputDigest string) (*Run, error) {
	if err := p.checkNames(); err != nil {
		return nil, err
	}
	files := p.files()
	if err := p.checkHashes(files); err != nil {
		return nil, err
	}
	found := manifest.Digest(files)
	if inputDigest != "" && found != inputDigest {
		return nil, fault.Reject("input_digest_mismatch", "the input package has the digest %s, want %s", found, fault.Quote(inputDigest)).
			WithHint("it is not the package that was submitted: submit the run again")
	}
	r, err := p.reproduce()
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(r.Lock.Bytes(), p[RunLockName]) {
		return nil, damaged(RunLockName, "input_not_reproducible", "it is not what the package's manifest and source lock give")
	}
	if !bytes.Equal(r.inputManifest(files), p[InputManifestName]) {
		return nil, damaged(InputManifestName, "input_changed", "its ids, its digest or its spelling are not those of the package")
	}
	r.inputDigest = found
	return r, nil
}

func (p Package) checkNames() error {
	var faults fault.List
	names := append(slices.Clone(listed), InputManifestName)
	for _, name := range names {
		if _, ok := p[name]; !ok {
			faults.Add(damaged(name, "input_missing", "the input package lacks this file"))
		}
	}
	for name := range maps.Keys(p) {
		if !slices.Contains(names, name) {
			faults.Add(damaged(name, "input_extra", "this is not one of the four files of an input package"))
		}
	}
	return faults.Err()
}

func (p Package) checkHashes(files map[string]inputFile) error {
	var stated inputManifest
	if err := json.Unmarshal(p[InputManifestName], &stated); err != nil {
		return damaged(InputManifestName, "input_changed", "not an input manifest: %w", err)
	}
	var faults fault.List
	for name, found := range files {
		if want := stated.Files[name]; found != want {
			faults.Add(damaged(name, "input_changed", "it has %d bytes with SHA-256 %s, and the input manifest says %d with %s",
				found.Bytes, found.SHA256, want.Bytes, fault.Quote(cmp.Or(want.SHA256, "none"))))
		}
	}
	return faults.Err()
}

// reproduce takes from the run lock only what its manifest and source lock cannot say.
func (p Package) reproduce() (*Run, error) {
	m, err := ParseManifest(ManifestName, p[ManifestName])
	if err != nil {
		return nil, err
	}
	lock, err := source.ParseLock(p[SourceLockName])
	if err != nil {
		return nil, damaged(SourceLockName, fault.CodeOf(err), "%v", err)
	}
	var stated RunLock
	if err := json.Unmarshal(withoutExecutions(p[RunLockName]), &stated); err != nil {
		return nil, damaged(RunLockName, "input_not_reproducible", "not a run lock: %w", err)
	}
	if stated.SchemaVersion != runLockVersion {
		return nil, fault.Reject("input_not_reproducible", "its schema_version is %q, and this hfpipe reads %q", stated.SchemaVersion, runLockVersion).At(RunLockName)
	}
	if stated.SourceLock != lock {
		return nil, damaged(RunLockName, "lock_mismatch", "its source lock is not the one in %s", SourceLockName)
	}
	options := Options{Rerun: stated.Rerun, LoadOnly: stated.LoadOnly, Jobs: len(stated.Parts), AgentLocks: map[string]source.Lock{}}
	for _, code := range stated.Agents {
		options.AgentLocks[code.Agent] = source.NewLock(code.Source)
	}
	if stated.RunIDGiven {
		options.RunID = stated.RunID
	}
	if len(m.Benchmark.TaskDigests) == 0 {
		options.Tasks = stated.Tasks
		for _, name := range stated.ExcludedTasks {
			options.Tasks = append(options.Tasks, Task{Name: name, Digest: canonical.Digest(nil)}) // only its name counts
		}
	}
	r, err := newRun(m, lock, options, &stated)
	if err != nil {
		return nil, damaged(RunLockName, "input_not_reproducible", "it does not follow from the package's manifest: %v", err)
	}
	return r, nil
}

// withoutExecutions cuts out what is nearly all of a run lock, and is planned anew anyway.
// Text of any other spelling then fails to parse, or to equal what is planned.
func withoutExecutions(text []byte) []byte {
	before, rest, _ := bytes.Cut(text, []byte("\n  \"executions\": ["))
	_, after, _ := bytes.Cut(rest, []byte("\n  ],"))
	return slices.Concat(before, after)
}
