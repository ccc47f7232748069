package sshstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/delta"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// smallBytes is the size below which an object is sent whole, in one call.
	smallBytes = 4 << 10
	// maxBases is how many sent objects of one name stay in the cache, so that a few benchmarks can take turns.
	maxBases = 4
)

// Put implements [objects.Store].
func (s *Store) Put(ctx context.Context, key string, c objects.Content) error {
	if err := objects.CheckKey(key); err != nil {
		return err
	}
	u := upload{Store: s, key: key, content: c}
	if c.Size >= smallBytes && (strings.HasPrefix(key, storepath.Bundles) || strings.HasPrefix(key, storepath.Inputs)) {
		u.sent = history{usercache.Default(), path.Base(key)}
	}
	err := u.run(ctx, u.sent.like(c.Size))
	if err != nil && fault.CodeOf(err) == codeRefused && u.relied {
		err = u.run(ctx, nil) // the host has dropped what it held
	}
	if err != nil && fault.CodeOf(err) == codeRefused {
		return fault.Reject("changed", "the content changed while it was stored").At(s.URI(key))
	}
	if err == nil {
		u.sent.add(key, c)
	}
	return s.translate(err, key)
}

type upload struct {
	*Store
	key     string
	content objects.Content
	sent    history
	held    int64 // by the host, when the last try began
	relied  bool  // on a base, or on what the host held
}

// run tries until the host has the object. A try that failed counts as progress if the next one finds more bytes there.
func (u *upload) run(ctx context.Context, bases []string) error {
	want := expected{u.object(u.key), u.content.Size, u.content.SHA256}
	return u.session.Resume(ctx, func() int64 { return u.held }, func(link *sshlink.Link) (err error) {
		order := putOrder{Want: want}
		if u.content.Size >= smallBytes {
			if order, err = offerCall.Call(ctx, link, offer{want, bases}, nil, nil); err != nil {
				return err
			}
			order.Want = want
		}
		base := io.NewSectionReader(strings.NewReader(""), 0, 0)
		if file, size := u.sent.cache.OpenFile(copyKey(order.Base)); file != nil {
			defer file.Close()
			base = io.NewSectionReader(file, 0, size)
		}
		u.held, u.relied = order.From, u.relied || order.From > 0 || order.Base != ""
		patch, w := io.Pipe()
		written := make(chan struct{})
		go func() {
			defer close(written)
			w.CloseWithError(delta.Diff(w, base, u.content.Reader(), order.From, u.content.Report))
		}()
		_, err = putCall.Call(ctx, link, order, patch, nil)
		patch.Close()
		<-written
		return err
	})
}

// history is the objects of one name, such as bundle.json, that this machine has sent to any host.
// The cache has a copy of each. Nothing in it is trusted: a wrong copy makes a patch that the host refuses.
type history struct {
	cache usercache.Cache
	name  string
}

type sentObject struct {
	Key  string
	Size int64
}

func copyKey(key string) string { return "ssh base " + key }

func (h history) key() string { return "ssh history " + h.name }

func (h history) read() (newestFirst []sentObject) {
	data, _ := h.cache.Get(h.key())
	_ = json.Unmarshal(data, &newestFirst) // none is a miss
	return newestFirst
}

// like returns the keys of the objects, the nearest in size first: an edit changes the size little.
func (h history) like(size int64) (keys []string) {
	sent := h.read()
	distance := func(o sentObject) int64 { return max(o.Size-size, size-o.Size) }
	slices.SortStableFunc(sent, func(a, b sentObject) int { return cmp.Compare(distance(a), distance(b)) })
	for _, o := range sent {
		keys = append(keys, o.Key)
	}
	return keys
}

func (h history) add(key string, c objects.Content) {
	if c.Size > usercache.MaxBytes/2 {
		return
	}
	file := h.cache.CreateFile(copyKey(key))
	if file == nil {
		return
	}
	_, err := io.CopyBuffer(struct{ io.Writer }{file}, c.Reader(), make([]byte, min(c.Size, 1<<20)))
	if errors.Join(err, file.Close()) != nil {
		h.cache.Remove(copyKey(key))
		return
	}
	sent := append([]sentObject{{key, c.Size}}, slices.DeleteFunc(h.read(), func(o sentObject) bool { return o.Key == key })...)
	for ; len(sent) > maxBases; sent = sent[:len(sent)-1] {
		h.cache.Remove(copyKey(sent[len(sent)-1].Key))
	}
	data, _ := json.Marshal(sent) // strings and numbers always encode
	h.cache.Put(h.key(), data)
}
