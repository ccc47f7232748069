package pack

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
)

// Reuse is what the cache spares one run of a plan. A nil Reuse spares nothing.
type Reuse struct {
	plan      *Plan
	session   *cache.Session
	inspector *Inspector
	compress  bool

	sums   []cache.Key // of the entries
	keys   []cache.Key // of the pieces; zero until their files are hashed
	spared []bool      // the pieces that need not be read
	whole  bool        // the cache holds the payload
}

// Recall takes the hashes and marks of the unchanged files from the tree's cache, and with compress, their frames.
func (plan *Plan) Recall(ctx context.Context, options Options, compress bool) (*Reuse, error) {
	t := plan.tree
	r := &Reuse{plan: plan, session: t.Options.Cache, inspector: options.Inspector, compress: compress,
		sums: make([]cache.Key, len(t.Entries)), keys: make([]cache.Key, len(plan.pieces)), spared: make([]bool, len(plan.pieces))}
	for i, e := range t.Entries {
		if known := e.Known(); known != nil && e.IsFile() {
			r.sums[i] = known.SHA256
			options.Hashed(i, known.SHA256)
			options.Inspector.judge(i, known.Marks)
		}
	}
	err := parallel.Each(ctx, len(plan.pieces), func() func(context.Context, int) error {
		return func(_ context.Context, index int) error {
			piece := plan.pieces[index]
			changed := slices.ContainsFunc(t.Entries[piece.first:piece.end], func(e *tree.Entry) bool { return e.IsFile() && e.Known() == nil })
			r.spared[index] = !changed && (!compress || r.load(index))
			return nil
		}
	})
	r.spareWholeFilesOnly()
	if !r.session.Scanned() { // every file is read again, but a frame that is held is not compressed again
		clear(r.spared)
		for _, e := range t.Entries {
			e.Forget()
		}
	}
	return r, err
}

// spareWholeFilesOnly gives up a large file that lacks a frame, since it can only be hashed from its start.
func (r *Reuse) spareWholeFilesOnly() {
	incomplete := map[int]bool{}
	for index, piece := range r.plan.pieces {
		incomplete[piece.first] = incomplete[piece.first] || !r.spared[index]
	}
	for index, piece := range r.plan.pieces {
		if incomplete[piece.first] {
			r.spared[index], r.keys[index] = false, cache.Key{}
			r.session.Release(index)
		}
	}
}

// key stands for all that decides the bytes of a frame.
func (r *Reuse) key(index int) cache.Key {
	piece := r.plan.pieces[index]
	hash := sha256.New()
	text := binary.AppendVarint(nil, piece.offset)
	if index == len(r.plan.pieces)-1 {
		text = append(text, "the end of the tar\x00"...)
	}
	for i := piece.first; i < piece.end; i++ {
		h := headerOf(r.plan.tree.Entries[i])
		text = append(append(append(text, h.Path...), 0), r.sums[i][:]...) // a directory's is zero
		if text = binary.AppendVarint(text, h.Mode); len(text) > 4<<10 {
			hash.Write(text)
			text = text[:0]
		}
	}
	hash.Write(text)
	return cache.Key(hash.Sum(nil))
}

// load holds the frame of a piece whose files are all hashed, if the cache has it.
func (r *Reuse) load(index int) bool {
	key := r.key(index)
	if key != r.keys[index] {
		r.keys[index] = key
		r.session.Release(index)
		r.session.Load(index, key)
	}
	return r.session.Holds(index)
}

func (r *Reuse) spares(index int) bool { return r != nil && r.spared[index] }

// holds reports whether the frame of a piece is at hand. A large file's is only if the file is unchanged.
func (r *Reuse) holds(index int) bool { return r != nil && r.session.Holds(index) }

// hashed takes the SHA-256 of a file that was read.
func (r *Reuse) hashed(index int, sum cache.Key) {
	if r != nil && sum != r.sums[index] {
		r.sums[index] = sum
		r.plan.tree.Entries[index].Forget() // one that seemed unchanged is being written
	}
}

// allKeys returns the keys of the frames, and then that of the seek table.
func (r *Reuse) allKeys() []cache.Key {
	all := sha256.New()
	for index := range r.keys {
		if r.keys[index] == (cache.Key{}) {
			r.keys[index] = r.key(index)
		}
		all.Write(r.keys[index][:])
	}
	return append(slices.Clip(r.keys), cache.Key(all.Sum(nil)))
}

// Unchanged reports whether the cache holds the whole payload, so that the plan need not run, and in how many frames.
func (r *Reuse) Unchanged() (_ cache.Summary, frames int, _ bool) {
	if r == nil || !r.compress || slices.Contains(r.spared, false) {
		return cache.Summary{}, 0, false
	}
	table := len(r.keys)
	key := r.allKeys()[table]
	summary, same := r.session.Summary(key)
	r.whole = same && r.session.Load(table, key)
	return summary, table + 1, r.whole
}

// Commit remembers a build in which everything held, unless the cache knew it all.
func (r *Reuse) Commit(summary cache.Summary) {
	t := r.plan.tree
	if t.Unchanged() && (r.whole || !r.compress) {
		return
	}
	var keys []cache.Key
	if r.compress {
		keys = r.allKeys()
	}
	r.session.Commit(len(t.Entries)+1, func(yield func(*cache.Record) bool) {
		record := t.Record(nil)
		yield(&record)
		for i, e := range t.Entries {
			if record = t.Record(e); record.Path != "" {
				record.SHA256, record.Marks = r.sums[i], r.inspector.marks[i]
				yield(&record)
			}
		}
	}, keys, summary)
}
