package tree

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// scratchSize holds the names of all but huge directories in one system call.
const scratchSize = 32 << 10

// folder is a directory and, once visited, what it holds.
type folder struct {
	*Entry
	parent   *folder
	children []Entry
	folders  []*folder
}

// walker is the pile of folders that the workers share.
type walker struct {
	*Tree
	pileMu  sync.Mutex
	wake    sync.Cond
	pile    []*folder
	busy    int
	entries int
	stopped bool
}

// walk fills t, and closes it if it fails.
func (t *Tree) walk(ctx context.Context) (*Tree, error) {
	top := &folder{Entry: &t.root}
	w := &walker{Tree: t, pile: []*folder{top}}
	w.wake.L = &w.pileMu
	if err := parallel.Run(ctx, parallel.Workers(), w.work); err != nil {
		t.Close()
		return nil, err
	}
	t.Entries = make([]*Entry, 0, w.entries+1)
	if t.Options.Under != "" {
		t.Entries = append(t.Entries, &t.root)
	}
	t.Entries = top.flatten(t.Entries)
	if f := rules.CheckTotals(max(w.entries, len(t.Entries)), t.TotalBytes); f != nil {
		t.RefuseSize(f)
	}
	return t, nil
}

// RefuseSize refuses the whole tree for a limit that it breaks.
func (t *Tree) RefuseSize(f *fault.Error) {
	t.OverLimit = true
	t.Refuse(f.WithHint("leave some out with %s, or split the tree into several bundles", t.Options.Excluding("PATTERN")))
}

func (w *walker) work(ctx context.Context) (err error) {
	scratch := make([]byte, scratchSize)
	w.pileMu.Lock()
	defer w.pileMu.Unlock()
	for {
		for len(w.pile) == 0 && w.busy > 0 && !w.stopped {
			w.wake.Wait()
		}
		if len(w.pile) == 0 || w.stopped {
			return err
		}
		f := w.pile[len(w.pile)-1]
		w.pile = w.pile[:len(w.pile)-1]
		w.busy++
		w.pileMu.Unlock()
		if err = ctx.Err(); err == nil {
			err = w.visit(f, scratch)
		}
		w.pileMu.Lock()
		w.busy--
		w.pile = append(w.pile, f.folders...)
		w.entries += len(f.children)
		for i := range f.children {
			w.OverLimit = w.OverLimit || f.children[i].Size() > rules.MaxFileBytes
			w.TotalBytes += min(f.children[i].Size(), rules.MaxFileBytes)
		}
		w.stopped = w.stopped || err != nil || w.entries > rules.MaxEntries
		w.wake.Broadcast()
	}
}

func (w *walker) visit(f *folder, scratch []byte) error {
	listed, relisted := w.relist(f.Entry)
	if !relisted {
		var err error
		if listed, err = w.listFolder(f.Entry, scratch); err != nil {
			return err
		}
		slices.SortFunc(listed, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
		w.linkPrevious(f.previous, listed)
	}
	f.children = listed[:0]
	for i := range listed {
		if w.admit(f, &listed[i]) {
			f.children = append(f.children, listed[i])
		}
	}
	for i := range f.children {
		if e := &f.children[i]; e.IsDir() && baseName(e.Path) != ".git" {
			f.folders = append(f.folders, &folder{Entry: e, parent: f})
		}
	}
	w.warnOfCase(f.children)
	return nil
}

// listFolder returns the children of dir that are not excluded.
func (t *Tree) listFolder(dir *Entry, scratch []byte) ([]Entry, error) {
	children, err := t.volume.list(dir.source, scratch)
	if err != nil {
		return nil, t.blame(cmp.Or(dir.Path, "."), err)
	}
	for i := range children {
		e := &children[i]
		if e.Path = e.source; dir.Path != dir.source {
			e.Path = join(dir.Path, baseName(e.source))
		}
	}
	return slices.DeleteFunc(children, func(e Entry) bool {
		unselected := dir == &t.root && t.only != nil && !t.only[e.source]
		return unselected || !t.git.keeps(e.source) || t.excludes(e.Path, e.IsDir())
	}), nil
}

func (t *Tree) excludes(path string, isDir bool) bool {
	return t.Options.Exclude.Match(t.Options.Local(path), isDir)
}

// admit reports whether e stays in the tree. One with a bad name does, so that secrets in or below it are found too.
func (w *walker) admit(parent *folder, e *Entry) bool {
	if w.Options.KeepRefused {
		return len(e.Path) <= rules.MaxPathBytes && (e.kind() != unix.S_IFLNK || !w.Options.FollowLinks || w.follow(parent, e))
	}
	if f := rules.CheckLast(e.Path); f != nil {
		w.Refuse(w.adviseOnName(f))
		if f.Code != "bad_name" {
			return false
		}
	}
	if e.kind() == unix.S_IFLNK && w.Options.FollowLinks && !w.follow(parent, e) {
		return false
	}
	if !e.IsDir() && !e.IsFile() {
		w.Refuse(w.refuseKind(e))
		return false
	}
	if f := rules.CheckFileSize(e.Path, e.Size()); f != nil {
		w.Refuse(w.Options.OrExclude(f, "split it"))
	}
	if w.isOutput(e) {
		w.Refuse(w.Options.OrExclude(fault.Reject("output_inside", "is the output of this command").At(e.Path), "write it outside the tree"))
	}
	return true
}

func (w *walker) isOutput(e *Entry) bool {
	if w.Options.Output == nil {
		return false
	}
	st, ok := w.Options.Output.Sys().(*syscall.Stat_t)
	return ok && st.Ino == e.Inode && uint64(st.Dev) == e.Device //nolint:unconvert // Dev is narrower on macOS
}

// follow puts the target of the link e in its place, and reports whether e stays in the tree.
func (w *walker) follow(parent *folder, e *Entry) bool {
	target, err := w.volume.resolve(e.source)
	for f := parent; f != nil && err == nil; f = f.parent {
		if strings.HasPrefix(join(f.source, ""), join(target.source, "")) || target.source == "" {
			err = errLoop
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		w.Refuse(w.refuseLink(e.Path, "leads to nothing"))
	case errors.Is(err, errLoop), errors.Is(err, errEscapes):
		w.Refuse(w.refuseLink(e.Path, err.Error()))
	case err != nil:
		w.Refuse(w.refuseLink(e.Path, "cannot be followed: "+err.Error()))
	case slices.Contains(strings.Split(target.source, "/"), ".git"):
		w.Refuse(w.refuseLink(e.Path, "leads into .git"))
	case !w.git.keeps(target.source):
		w.Refuse(w.refuseLink(e.Path, "leads to what Git ignores"))
	default:
		w.mu.Lock()
		w.links = append(w.links, *e)
		w.mu.Unlock()
		e.source, e.stamp = target.source, target.stamp
		return !w.excludes(e.Path, e.IsDir())
	}
	return false
}

func (w *walker) warnOfCase(siblings []Entry) {
	// Of two names that collide, one at least differs from its folded form, and most names do not.
	var folded map[string]string
	for _, e := range siblings {
		name := baseName(e.Path)
		fold := foldCase(name)
		if fold == name {
			continue
		}
		other := e.Path[:len(e.Path)-len(name)] + fold
		_, collides := slices.BinarySearchFunc(siblings, other, func(e Entry, path string) int { return strings.Compare(e.Path, path) })
		if earlier, ok := folded[fold]; ok {
			other, collides = earlier, true
		}
		if collides {
			w.Warn(fault.Reject("case_collision", "differs only by case from %s", fault.Quote(other)).At(e.Path).
				WithHint("extraction fails on a file system that ignores case, as macOS's does; rename one of them"))
		}
		if folded == nil {
			folded = map[string]string{}
		}
		folded[fold] = e.Path
	}
}

func foldCase(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r > '~' }) {
		name = strings.ToUpper(name) // some letters have two lower-case forms
	}
	return strings.ToLower(name)
}

// flatten appends all below f in byte order, where "a-b" and "a.txt" stand between "a" and "a/x".
func (f *folder) flatten(out []*Entry) []*Entry {
	var open []*folder // listed, but their children not yet; the last is due first
	folders := f.folders
	for i := range f.children {
		e := &f.children[i]
		for len(open) > 0 && !sortsBeforeChildren(e.Path, open[len(open)-1].Path) {
			out, open = open[len(open)-1].flatten(out), open[:len(open)-1]
		}
		out = append(out, e)
		if len(folders) > 0 && folders[0].Entry == e {
			open, folders = append(open, folders[0]), folders[1:]
		}
	}
	for _, sub := range slices.Backward(open) {
		out = sub.flatten(out)
	}
	return out
}

// sortsBeforeChildren reports whether a later sibling of dir sorts before dir + "/".
func sortsBeforeChildren(sibling, dir string) bool {
	return strings.HasPrefix(sibling, dir) && sibling[len(dir)] < '/'
}

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func parentOf(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}
