package objects

import (
	"context"
	"io"
)

// Checksummer is a store that can compare an object with content, and not download it.
type Checksummer interface {
	// Holds reports whether the store's own checksum shows that key holds exactly c.
	// False proves nothing: the store may keep no checksum of that object.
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
	// Memory is an owner-only folder in the user's cache for what the sender wants to know next time about this store.
	// It may be lost, damaged or in use by another process, and is "" if there is no cache.
	Memory string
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
