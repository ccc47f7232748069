package bucketstore

import (
	"context"
	"errors"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/remote/xet"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

// Holds implements [objects.Checksummer], by the Xet hash and the size that the Hub has on record.
func (s *Store) Holds(ctx context.Context, key string, c objects.Content) (bool, error) {
	info, err := s.Stat(ctx, key)
	if err != nil || info.Size != c.Size {
		return false, err
	}
	if hash, ok := s.hashes.Load(c.SHA256); ok {
		return hash.(xet.Hash).String() == info.Tag, nil
	}
	if c.Data == nil {
		return false, nil
	}
	chunks, err := xet.Scan(ctx, c.Data, c.Size)
	if err != nil {
		return false, err
	}
	hash := xet.FileHash(chunks)
	s.hashes.Store(c.SHA256, hash)
	return hash.String() == info.Tag, nil
}

// SendDelta implements [objects.DeltaSender]. It registers each object in the CAS, and sends only the chunks
// that its base lacks. The layout of each upload is kept in the cache, for the next one.
func (s *Store) SendDelta(ctx context.Context, d objects.Delta) (published bool, _ error) {
	if err := s.wantPrivate(ctx); err != nil {
		return false, err
	}
	for _, change := range []objects.Change{d.Payload, d.Manifest, d.Index} {
		if change.Key == "" {
			continue
		}
		base, err := s.layoutOf(ctx, d.Cache, change.Base)
		if err != nil {
			return false, err
		}
		layout, hash, err := s.upload(ctx, change.Content, base)
		if err != nil {
			return false, err
		}
		s.registered.Store(change.SHA256, hash)
		d.Cache.Put(s.layoutKey(hash.String()), layout.Bytes())
	}
	return false, nil
}

func (s *Store) layoutKey(xetHash string) string { return "xet layout v1 " + s.URI("") + " " + xetHash }

// layoutOf returns where the chunks of an object lie, or nil. Only a file that the bucket still shows is sure to have them.
func (s *Store) layoutOf(ctx context.Context, cache usercache.Cache, key string) (xet.Layout, error) {
	if key == "" {
		return nil, nil
	}
	file, err := s.bucket.Stat(ctx, key)
	if errors.Is(err, hub.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, _ := cache.Get(s.layoutKey(file.XetHash))
	layout, _ := xet.ParseLayout(data) // a damaged one is none
	return layout, nil
}

// register returns the hash under which the CAS has c, and uploads c unless SendDelta has just done so.
func (s *Store) register(ctx context.Context, c objects.Content) (xet.Hash, error) {
	if hash, ok := s.registered.LoadAndDelete(c.SHA256); ok {
		c.Report(c.Size)
		return hash.(xet.Hash), nil
	}
	_, hash, err := s.upload(ctx, c, nil)
	return hash, err
}

func (s *Store) upload(ctx context.Context, c objects.Content, base xet.Layout) (xet.Layout, xet.Hash, error) {
	layout, err := s.bucket.Upload(ctx, c.Data, c.Size, base, c.Report)
	if err != nil {
		return nil, xet.Hash{}, err
	}
	hash := xet.FileHash(layout.Chunks())
	s.hashes.Store(c.SHA256, hash)
	return layout, hash, nil
}
