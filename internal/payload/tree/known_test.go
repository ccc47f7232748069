package tree

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
)

// knownTree returns a tree whose entries all are as the last build saw them. A name without a dot is a directory.
func knownTree(paths ...string) *Tree {
	t := newTree(nil, stamp{Device: 1, Mode: unix.S_IFDIR}, Options{SettleTime: time.Second})
	t.started, t.keepsChangeTimes, t.sameListing = time.Unix(100, 0), true, true
	t.root.previous = &cache.Record{Stamp: cache.Stamp(t.root.stamp)}
	for _, path := range paths {
		s := t.root.stamp
		if strings.Contains(path, ".") {
			s.Mode = unix.S_IFREG
		}
		t.Entries = append(t.Entries, &Entry{Path: path, stamp: s, previous: &cache.Record{Path: path, Stamp: cache.Stamp(s)}})
	}
	return t
}

func TestWhatIsRechecked(t *testing.T) {
	const all = ",a,a/b,a/b/c.txt,a/d.txt,e"
	for name, c := range map[string]struct {
		change func(*Tree)
		want   string
	}{
		"nothing":              {func(*Tree) {}, "-"},
		"an old edit":          {func(t *Tree) { t.Entries[2].Ctime++ }, ",a,a/b,a/b/c.txt"},
		"a file that was read": {func(t *Tree) { t.Entries[3].Forget() }, ",a,a/d.txt"},
		"an edit at the start": {func(t *Tree) { t.Entries[2].Ctime = t.started.Add(-clockTick).UnixNano() }, all},
		"another device":       {func(t *Tree) { t.Entries[2].Device++ }, all},
		"another file system":  {func(t *Tree) { t.keepsChangeTimes = false }, all},
		"no cache":             {func(t *Tree) { t.root.Forget() }, all},
	} {
		tree := knownTree(strings.Split(all, ",")[1:]...)
		c.change(tree)
		var got []string
		for _, e := range tree.toRecheck() {
			got = append(got, e.Path)
		}
		if slices.Sort(got); got == nil {
			got = []string{"-"}
		}
		if strings.Join(got, ",") != c.want || tree.Unchanged() != (name == "nothing" || name == "another file system") {
			t.Errorf("%s: %q, unchanged: %v", name, got, tree.Unchanged())
		}
	}
	tree := knownTree()
	if tree.sameListing = false; tree.Unchanged() {
		t.Error("another listing counts as unchanged")
	}
}

func TestOnlyASettledStampIsRecorded(t *testing.T) {
	tree := knownTree("f.txt")
	e := tree.Entries[0]
	for age, want := range map[time.Duration]bool{time.Second + 1: true, time.Second: false, -time.Hour: false} {
		e.Ctime = tree.started.Add(-age).UnixNano()
		if r := tree.Record(e); r.Path != "f.txt" || (r.Stamp == cache.Stamp(e.stamp)) != want || !want && r.Stamp != (cache.Stamp{}) {
			t.Errorf("at the age of %v: %+v", age, r)
		}
	}
	if r := tree.Record(nil); r.Path != "" || r.Stamp != cache.Stamp(tree.root.stamp) {
		t.Errorf("the root: %+v", r)
	}
}

func TestRecordsAreFoundByPath(t *testing.T) {
	dir := &cache.Record{FirstChild: &cache.Record{Path: "b", Next: &cache.Record{Path: "c", Next: &cache.Record{Path: "e"}}}}
	children := []Entry{{Path: "a"}, {Path: "c"}, {Path: "d"}, {Path: "e"}, {Path: "f"}}
	knownTree().linkPrevious(dir, children)
	for _, e := range children {
		if want := e.Path == "c" || e.Path == "e"; (e.previous != nil) != want || want && e.previous.Path != e.Path {
			t.Errorf("%s: %+v", e.Path, e.previous)
		}
	}
}

func TestAKnownDirectoryIsNotListed(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b", "unlisted"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	d, _, err := openDisk(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	w := &walker{Tree: knownTree()}
	last := &cache.Record{Path: "b"}
	w.root.previous.FirstChild = &cache.Record{Path: "a", Next: last}
	if _, ok := w.relist(&w.root); ok {
		t.Error("the listing is used without leave")
	}
	w.relisting = d
	if got, ok := w.relist(&w.root); !ok || len(got) != 2 || got[1].Path != "b" || got[1].Size() != 1 || got[1].previous != last {
		t.Errorf("got %+v", got)
	}
	last.Path = "vanished"
	if _, ok := w.relist(&w.root); ok || w.root.Known() != nil {
		t.Error("a listing that is out of date is used")
	}
}
