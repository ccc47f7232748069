package collect

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// DigestEntries gives a digest to each component that names an entry in place of one. Entries are named from the folder
// of the stack's file, or from above it if that is .harbor. One that cannot be read is known only by its name.
func DigestEntries(own *identity.OwnStack, stackFile string, warn func(*fault.Error)) {
	project := filepath.Dir(stackFile)
	if nameOf(project) == ".harbor" {
		project = filepath.Join(project, "..")
	}
	for _, role := range slices.Sorted(maps.Keys(own.Components)) {
		part := own.Components[role]
		if part.Digest != "" || part.Entry == "" {
			continue
		}
		files, err := entryDigests(project, path.Clean(part.Entry))
		if err != nil {
			files = nil
			warn(fault.Reject("entry_unreadable", "the entry of %s cannot be read, so a change to its content will go unseen: %w", fault.Quote(role), err).At(stackFile))
		}
		part.Digest = identity.Hash("stack-entry/v1", []any{role, part.ID, part.Version, part.Entry, files})
		own.Components[role] = part
	}
}

// entryDigests covers a file or a folder, and the files that an evaluator's descriptor lists.
func entryDigests(project, entry string) (map[string]string, error) {
	top, err := openFolder(project)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	digests := map[string]string{}
	add := func(name string) ([]byte, error) {
		if !fs.ValidPath(name) {
			return nil, fs.ErrInvalid
		}
		data, err := top.read(name, evidence.MaxSummaryBytes)
		digests[name] = canonical.Digest(data)
		return data, err
	}
	return digests, fs.WalkDir(os.DirFS(project), entry, func(name string, found fs.DirEntry, err error) error {
		if err != nil || found.IsDir() {
			if err == nil && slices.Contains([]string{"__pycache__", ".git", ".venv", "node_modules"}, found.Name()) {
				return fs.SkipDir
			}
			return err
		}
		data, err := add(name)
		var descriptor struct {
			Bundle   []struct{ Path string } `json:"bundle_files"`
			Editable []struct{ Path string } `json:"editable_files"`
		}
		if name == entry && json.Unmarshal(data, &descriptor) == nil {
			for _, listed := range append(descriptor.Bundle, descriptor.Editable...) {
				if _, err := add(path.Join(path.Dir(entry), listed.Path)); err != nil {
					return err
				}
			}
		}
		return err
	})
}
