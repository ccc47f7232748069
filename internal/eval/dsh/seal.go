package dsh

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

type seal struct {
	Protocol  string `json:"protocol"`
	Digest    string `json:"digest"`
	Artifacts []struct {
		Path   string `json:"path"`
		Digest string `json:"digest"`
	} `json:"artifacts"`
}

// checkSeal returns the first way in which a job is not as it was sealed, or "".
func checkSeal(files Files) string {
	data, err := files.Read(SealName)
	if errors.Is(err, fs.ErrNotExist) {
		return "it has no seal (" + SealName + ")"
	}
	var s seal
	if err != nil || json.Unmarshal(data, &s) != nil || s.Protocol != "job-bundle/v1" || s.Digest != sealDigest(data) {
		return "its seal (" + SealName + ") is damaged or was edited"
	}
	sealed := map[string]bool{}
	for _, artifact := range s.Artifacts {
		sealed[artifact.Path] = true
		if !fs.ValidPath(artifact.Path) {
			return "its seal names a file outside the job"
		}
		if content, err := files.Read(artifact.Path); err != nil || canonical.Digest(content) != artifact.Digest {
			return evidence.Label(nil, artifact.Path) + " was changed or lost after the job was sealed"
		}
	}
	for _, name := range rewardAffecting(files.FS) {
		if !sealed[name] {
			return evidence.Label(nil, name) + " was added after the job was sealed"
		}
	}
	return ""
}

func sealDigest(data []byte) string {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // it has been parsed once
	delete(fields, "digest")
	text, _ := canonical.Marshal(fields) // it came from JSON
	return canonical.Digest(append([]byte("harbor-dsh-job-bundle-v1\x00"), text...))
}

// rewardAffecting lists the files that a seal must cover.
func rewardAffecting(job fs.FS) (names []string) {
	for _, pattern := range slices.Concat(identityFiles, []string{SummaryName, "*/" + harbor.ResultName, assessments + "/*.json"}) {
		found, _ := fs.Glob(job, pattern) // only a bad pattern fails
		names = append(names, found...)
	}
	_ = fs.WalkDir(job, "evaluator-bundle", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return nil // what cannot be listed cannot be read, and the seal's own list catches that
	})
	return names
}
