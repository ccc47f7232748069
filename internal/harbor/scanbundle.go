package harbor

import (
	"context"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/bundle"
)

// Bundle verifies a bundle and gives what [Scanner.Dir] would give for its extracted tree. The hashes come from the
// manifest. Of the content only settings files are read, and only those of tasks that are not in the cache.
func (s Scanner) Bundle(ctx context.Context, r *bundle.Reader) (*Dataset, error) {
	children, rootIsTask := s.listChildren(r.Manifest.Entries)
	cache := s.openCache(children)
	verdicts := make([]verdict, len(children))
	keys := make([]string, len(children))
	if cache.Enabled() {
		if err := eachChild(ctx, children, func(i int, f *folder) { keys[i] = f.name + "/" + f.filesDigest() }); err != nil {
			return nil, err
		}
	}
	unseen := map[string]*bundleChild{}
	for i, child := range children {
		if verdicts[i], child.cached = cache.known[keys[i]]; !child.cached {
			unseen[child.name] = child
			child.prepare()
		}
	}

	wanted := func(e bundle.Entry) bool {
		name, below, _ := strings.Cut(e.Path, "/")
		return !e.Dir && e.Bytes <= maxSettingsBytes && isSettings(below) && unseen[name] != nil
	}
	err := r.ReadChecked(ctx, bundle.ReadOptions{Cache: s.CacheDir}, wanted, func(e bundle.Entry, text []byte) {
		name, below, _ := strings.Cut(e.Path, "/")
		unseen[name].take(below, text)
	})
	if err == nil {
		err = eachChild(ctx, children, func(i int, f *folder) { verdicts[i] = f.judge(s.Release) })
	}
	if err != nil {
		return nil, err
	}
	if len(unseen) > 0 {
		cache.store(keys, verdicts)
	}
	return s.newDataset(verdicts, rootIsTask), nil
}

type bundleChild struct {
	folder
	listed []bundle.Entry // all below it
	cached bool
}

func (s Scanner) listChildren(entries []bundle.Entry) (children []*bundleChild, rootIsTask bool) {
	from := func(prefix string) int {
		i, _ := slices.BinarySearchFunc(entries, prefix, func(e bundle.Entry, prefix string) int { return strings.Compare(e.Path, prefix) })
		return i
	}
	for i := range entries {
		switch name := entries[i].Path; {
		case !entries[i].Dir:
			rootIsTask = rootIsTask || name == configName
		case !strings.Contains(name, "/") && s.wants(name):
			// Entries are sorted, and 0 is the byte after the slash.
			children = append(children, &bundleChild{folder: folder{name: name}, listed: entries[from(name+"/"):from(name+"0")]})
		}
	}
	return children, rootIsTask
}

// prepare notes what the manifest alone says about the settings.
func (c *bundleChild) prepare() {
	for i := range c.listed {
		e := &c.listed[i]
		name := e.Path[len(c.name)+1:]
		if _, below, _ := strings.Cut(name, "/"); below == configName {
			c.holdsTasks = true
		}
		if !e.Dir && isSettings(name) {
			c.admits(name, e.Bytes)
		}
	}
}

// eachChild calls do for the children that are not cached. The folder has its entries only during the call.
func eachChild(ctx context.Context, children []*bundleChild, do func(int, *folder)) error {
	return parallel.Each(ctx, len(children), func() func(context.Context, int) error {
		var entries []entry
		return func(_ context.Context, i int) error {
			child := children[i]
			if child.cached {
				return nil
			}
			entries = entries[:0]
			for j := range child.listed {
				entries = append(entries, newEntry(&child.listed[j], len(child.name)+1))
			}
			child.entries = entries
			do(i, &child.folder)
			child.entries = nil
			return nil
		}
	})
}

func newEntry(e *bundle.Entry, prefixLength int) entry {
	kind := fileEntry
	if e.Dir {
		kind = dirEntry
	} else if e.Executable {
		kind = executableEntry
	}
	return entry{path: e.Path[prefixLength:], kind: kind, sum: e.SHA256}
}
