package harbor

import (
	"context"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/bundle"
)

// ScanBundle verifies a bundle and gives what [ScanDir] would give for its extracted tree. The hashes come from the
// manifest: of the content, only each task.toml and .gitignore is looked at.
func ScanBundle(ctx context.Context, r *bundle.Reader) (*Dataset, error) {
	var children []*bundleChild
	byName := map[string]*bundleChild{}
	rootIsTask := false
	for i := range r.Manifest.Entries { // sorted, so a directory comes before what it holds
		entry := &r.Manifest.Entries[i]
		name, below, nested := strings.Cut(entry.Path, "/")
		switch {
		case nested:
			byName[name].add(entry, below)
		case entry.Dir:
			byName[name] = &bundleChild{candidate: newCandidate(name)}
			children = append(children, byName[name])
		case name == configName:
			rootIsTask = true
		}
	}

	isSettings := func(e bundle.Entry) bool {
		_, below, _ := strings.Cut(e.Path, "/")
		return (below == configName || below == ignoreName) && !e.Dir && e.Bytes <= maxSettingsBytes
	}
	err := r.ReadFiles(ctx, isSettings, func(e bundle.Entry, text []byte) { // the two set different fields
		if name, below, _ := strings.Cut(e.Path, "/"); below == configName {
			byName[name].config = parseTaskConfig(text)
		} else {
			byName[name].setRules(text)
		}
	})
	if err != nil {
		return nil, err
	}

	verdicts := make([]verdict, len(children))
	err = parallel.Each(ctx, len(children), func() func(context.Context, int) error {
		var files []taskFile
		return func(_ context.Context, i int) error {
			child := children[i]
			files = files[:0]
			for _, entry := range child.entries {
				path := entry.Path[len(child.name)+1:]
				files = append(files, taskFile{path, entry.SHA256, !child.rules.MatchFile(path)})
			}
			child.files = files
			verdicts[i] = child.judge()
			return nil
		}
	})
	if err != nil {
		return nil, err
	}
	return newDataset(verdicts, rootIsTask), nil
}

type bundleChild struct {
	candidate
	entries []*bundle.Entry // the files at the digested places
}

func (c *bundleChild) add(entry *bundle.Entry, path string) {
	top, below, nested := strings.Cut(path, "/")
	c.holdsTasks = c.holdsTasks || below == configName
	if entry.Dir {
		c.hasEnvironment = c.hasEnvironment || path == "environment"
		return
	}
	if path == configName || path == ignoreName {
		c.admits(path, entry.Bytes)
	}
	if nested && slices.Contains(digestedDirs, top) || slices.Contains(digestedFiles, path) {
		c.entries = append(c.entries, entry)
	}
}
