package sshstore

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/remote/delta"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	createCall sshlink.Method[object, bool]           = "create"
	statCall   sshlink.Method[object, objects.Info]   = "stat"
	listCall   sshlink.Method[object, []objects.Info] = "list-objects"
	deleteCall sshlink.Method[object, bool]           = "delete"
	holdsCall  sshlink.Method[expected, bool]         = "holds"
	readCall   sshlink.Method[stretch, bool]          = "read"  // downloads the bytes
	offerCall  sshlink.Method[offer, putOrder]        = "offer" // answers with From and Base
	putCall    sshlink.Method[putOrder, bool]         = "put"   // uploads a patch
)

// Codes that only the two ends of the link see.
const (
	codeAbsent  = "ssh_store_absent"
	codeExists  = "ssh_store_exists"
	codeRefused = "ssh_store_refused"
)

type (
	object   struct{ Dir, Key string }
	expected struct {
		Object object
		Size   int64
		SHA256 string
	}
	stretch struct {
		Object         object
		Offset, Length int64
	}
	offer struct {
		Want  expected
		Bases []string // keys that the sender has a copy of, the best first
	}
	putOrder struct {
		Want expected
		From int64  // how many bytes the host has already
		Base string // the key that the patch refers to, or ""
	}
)

// place is the argument of every call.
type place interface{ where() object }

func (o object) where() object   { return o }
func (e expected) where() object { return e.Object }
func (s stretch) where() object  { return s.Object }
func (o offer) where() object    { return o.Want.Object }
func (p putOrder) where() object { return p.Want.Object }

// call is one call, on the host.
type call struct {
	sshlink.Stream
	store *dirstore.Store
}

// Serve has an agent answer the calls of a [Store]. encoders returns the ways in which a payload's frames are compressed.
func Serve(agent *sshlink.Agent, encoders func() []delta.Encoder) {
	handle(agent, createCall, func(ctx context.Context, c call, _ object) (bool, error) {
		return true, c.store.ProvePrivate(ctx, true)
	})
	handle(agent, statCall, func(ctx context.Context, c call, o object) (objects.Info, error) { return c.store.Stat(ctx, o.Key) })
	handle(agent, listCall, func(ctx context.Context, c call, o object) ([]objects.Info, error) { return c.store.List(ctx, o.Key) })
	handle(agent, deleteCall, func(ctx context.Context, c call, o object) (bool, error) { return true, c.store.Delete(ctx, o.Key) })
	handle(agent, holdsCall, holds)
	handle(agent, readCall, read)
	handle(agent, offerCall, answerOffer)
	handle(agent, putCall, func(ctx context.Context, c call, order putOrder) (bool, error) {
		return true, receive(ctx, c, order, encoders())
	})
}

func handle[In place, Out any](agent *sshlink.Agent, method sshlink.Method[In, Out], serve func(context.Context, call, In) (Out, error)) {
	method.Handle(agent, func(ctx context.Context, in In, stream sshlink.Stream) (out Out, _ error) {
		dir := in.where().Dir
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(os.Getenv("HOME"), strings.TrimPrefix(dir, "~"))
		}
		store, err := dirstore.New(dir)
		if err == nil {
			out, err = serve(ctx, call{stream, store}, in)
		}
		switch {
		case errors.Is(err, objects.ErrNotFound):
			err = fault.Reject(codeAbsent, "%w", objects.ErrNotFound)
		case errors.Is(err, objects.ErrExists):
			err = fault.Reject(codeExists, "%w", objects.ErrExists)
		case errors.Is(err, delta.ErrRefused):
			err = fault.Reject(codeRefused, "%w", err)
		}
		return out, err
	})
}

func holds(ctx context.Context, c call, want expected) (bool, error) {
	err := objects.Compare(ctx, c.store, want.Object.Key, objects.Content{Size: want.Size, SHA256: want.SHA256})
	if errors.Is(err, objects.ErrDiffers) {
		return false, nil
	}
	return err == nil, err
}

func read(ctx context.Context, c call, s stretch) (bool, error) {
	r, err := c.store.OpenRange(ctx, s.Object.Key, s.Offset, s.Length)
	if err != nil {
		return false, err
	}
	defer r.Close()
	_, err = io.CopyBuffer(c.Writer, struct{ io.Reader }{r}, make([]byte, 256<<10))
	return true, err
}
