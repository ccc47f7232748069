package objects

import (
	"context"
	"io"

	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

// Checksummer is a store that can compare an object with content, and not download it.
type Checksummer interface {
	// Holds reports whether the store's own checksum shows that key holds exactly c.
	// False proves nothing: the store may keep no checksum of that object, or need c.Data, which may be nil.
	Holds(ctx context.Context, key string, c Content) (bool, error)
}

// Confirm is [Compare] without the download, where the store's checksum settles it.
func Confirm(ctx context.Context, s Store, key string, c Content) error {
	if store, ok := s.(Checksummer); ok {
		if same, err := store.Holds(ctx, key, c); same || err != nil {
			return err
		}
	}
	return Compare(ctx, s, key, c)
}

// Resumer is a store where an upload that was cut keeps its bytes, for the next Put of the same content.
type Resumer interface {
	// Unfinished lists such uploads. Modified is when one last grew.
	Unfinished(ctx context.Context) ([]Info, error)
	// Abandon frees one. It is no error if it has ended.
	Abandon(ctx context.Context, upload Info) error
}

// DeltaSender is a store that takes a bundle more cheaply when it holds a similar one.
type DeltaSender interface {
	// SendDelta transfers a verified bundle that the store lacks. It either publishes the bundle, payload first,
	// or leaves that to the Put of each object, which then sends only what SendDelta has not.
	// A base that is gone or refused is no error. The caller checks what was published.
	SendDelta(ctx context.Context, d Delta) (published bool, err error)
}

// Delta is a bundle on its way to a store.
type Delta struct {
	Payload, Manifest Change
	// Index is the compact copy of the manifest. A store that publishes may build its own, or leave it out.
	Index Change
	// Cache takes what the sender wants to know next time. Its keys should name the store.
	Cache usercache.Cache
}

// Change is one object of a [Delta].
type Change struct {
	Content
	Key  string
	Base string // the key of its counterpart in the bundle that this machine last put here, or ""
}

// Limit ends r after length bytes, unless that is [ToEnd].
func Limit(r io.ReadCloser, length int64) io.ReadCloser {
	if length == ToEnd {
		return r
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(r, length), r}
}
