package tree

import (
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
)

// Known returns what the last build recorded of the entry, if it has not changed since, or else nil.
func (e *Entry) Known() *cache.Record {
	if e.previous == nil || e.previous.Stamp != cache.Stamp(e.stamp) {
		return nil
	}
	return e.previous
}

// Unchanged reports whether the root and every entry are [Entry.Known], and so the last build's index is still right.
func (t *Tree) Unchanged() bool {
	return t.root.Known() != nil && t.sameListing && !slices.ContainsFunc(t.Entries, func(e *Entry) bool { return e.Known() == nil })
}

// Forget makes the entry count as new, so that [Tree.Recheck] looks at it again.
func (e *Entry) Forget() { e.previous = nil }

// Record returns what to remember of an entry, or of the root for nil. It has a stamp only if any later change must alter that.
func (t *Tree) Record(e *Entry) cache.Record {
	if e == nil {
		e = &t.root
	}
	r := cache.Record{Path: t.Options.Local(e.Path)}
	if t.trustsStamp(e, t.Options.SettleTime) {
		r.Stamp = cache.Stamp(e.stamp)
	}
	return r
}

// trustsStamp reports whether the entry's last change was at least age before the walk, by a clock that every change moves.
func (t *Tree) trustsStamp(e *Entry, age time.Duration) bool {
	return t.keepsChangeTimes && e.Device == t.root.Device && e.Ctime < t.started.Add(-age).UnixNano()
}

// linkPrevious gives each of the sorted children the record of its path.
func (t *Tree) linkPrevious(dir *cache.Record, children []Entry) {
	if dir == nil {
		return
	}
	r := dir.FirstChild
	for i := range children {
		path := t.Options.Local(children[i].Path)
		for r != nil && r.Path < path {
			r = r.Next
		}
		if r != nil && r.Path == path {
			children[i].previous = r
		}
	}
}

// relist spares reading a directory whose names are known not to have changed. It returns false if it cannot.
func (w *walker) relist(dir *Entry) ([]Entry, bool) {
	known := dir.Known()
	if known == nil || w.relisting == nil {
		return nil, false
	}
	count := 0
	for r := known.FirstChild; r != nil; r = r.Next {
		count++
	}
	children := make([]Entry, 0, count)
	for r := known.FirstChild; r != nil; r = r.Next {
		s, err := lstat(w.relisting.fd, r.Path)
		if err != nil {
			dir.Forget()
			return nil, false
		}
		children = append(children, Entry{Path: join(w.Options.Under, r.Path), source: r.Path, stamp: s, previous: r})
	}
	return children, true
}
