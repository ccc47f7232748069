// Package unpack holds a payload against its listing, and hands on the files, on all cores.
//
// A payload is zstd around a tar of exactly the listed members, in their order, with nothing but zeros between and after them.
// The tests are those of package bundle, which forges payloads under outer digests that are right.
package unpack

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"sync"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Listing is what a payload must hold.
type Listing struct {
	Name       string // of the payload, for messages
	Count      int
	TotalBytes int64
	Header     func(index int) ustar.Header
	SHA256     func(index int) [sha256.Size]byte
}

// Sink takes the members of a payload by their index, before the whole of it is known to hold.
type Sink interface {
	// Directory is called in order, before anything below it.
	Directory(index int) error
	// File is called from several goroutines, but in order for the parts of one file.
	File(index int, offset int64, data []byte) error
}

// unpacker decodes, hashes and delivers on all cores. Each worker takes a chunk through every step while it is in its cache.
// Only reading, following the tar's headers, and the parts of one file go in order.
type unpacker struct {
	listing Listing
	files   Sink

	inputMu  sync.Mutex
	splitter *frames.Splitter
	lastTurn parallel.Turn
	drained  bool

	members *memberChecker // it and spanning belong to whoever has the turn
	// spanning is the latest part of the file that runs on into the next chunk.
	spanning filePart

	faultsMu sync.Mutex
	faults   fault.List
}

// filePart is the place of one segment among those of a file that spans chunks.
type filePart struct {
	hash           hash.Hash
	hashed, stored parallel.Turn
}

// Run returns nil if payload holds just what is listed. files may be nil.
// A failure to read passes for a fault of the payload, so the caller asks its reader first.
func Run(ctx context.Context, payload io.Reader, listing Listing, files Sink) error {
	u := &unpacker{listing: listing, files: files, splitter: frames.NewSplitter(payload),
		members: &memberChecker{Listing: listing, budget: rules.MaxTarBytes(listing.TotalBytes, listing.Count)}}
	workers := parallel.Workers()
	if workers > 1 {
		workers++ // to fill in for one that waits for its turn
	}
	if err := parallel.Run(ctx, workers, u.work); err != nil {
		return err
	}
	if err := u.members.finish(); err != nil {
		return err
	}
	return u.faults.Err()
}

func (u *unpacker) work(ctx context.Context) error {
	var chunk frames.Chunk
	var segments []segment
	for {
		turn, more, err := u.next(ctx, &chunk)
		if !more {
			return err
		}
		var plain []byte
		if err == nil {
			plain, err = chunk.Decode()
		}
		// A fault waits for its turn too, so that the first in the payload is the one reported.
		var continued, begun filePart
		failed := err
		err = turn.Take(ctx, func() (err error) {
			if failed != nil {
				return u.undecodable(failed)
			}
			if segments, err = u.members.feed(segments[:0], plain); err != nil {
				return err
			}
			continued, begun = u.linkParts(segments)
			return u.makeDirectories(segments)
		})
		if err == nil {
			err = u.deliver(ctx, segments, continued, begun)
		}
		if err != nil {
			return err
		}
	}
}

// next reads a chunk. With more, an error is the decoder's and takes the place of the chunk.
func (u *unpacker) next(ctx context.Context, chunk *frames.Chunk) (turn parallel.Turn, more bool, err error) {
	u.inputMu.Lock()
	defer u.inputMu.Unlock()
	if u.drained || ctx.Err() != nil {
		return turn, false, ctx.Err()
	}
	err = u.splitter.Next(chunk)
	u.drained = err != nil
	if errors.Is(err, io.EOF) {
		return turn, false, nil
	}
	u.lastTurn = u.lastTurn.Next()
	return u.lastTurn, true, err
}

func (u *unpacker) undecodable(err error) error {
	if errors.Is(err, frames.ErrWindow) {
		return fault.Reject("limit", "%w, which is the limit", err).At(u.listing.Name).WithHint("compress it without --long, or with --long=27 at most")
	}
	return wrongInside(u.listing.Name, "is not valid zstd: %w", err)
}

// linkParts queues the first segment if it continues a file, and the last if it begins one that it does not finish.
func (u *unpacker) linkParts(segments []segment) (continued, begun filePart) {
	if len(segments) == 0 {
		return continued, begun
	}
	if segments[0].offset > 0 {
		u.spanning = u.spanning.next()
		continued = u.spanning
	}
	if last := segments[len(segments)-1]; last.offset == 0 && !last.isLast {
		u.spanning = filePart{hash: sha256.New()}.next()
		begun = u.spanning
	}
	return continued, begun
}

func (p filePart) next() filePart { return filePart{p.hash, p.hashed.Next(), p.stored.Next()} }

func (u *unpacker) makeDirectories(segments []segment) error {
	for _, s := range segments {
		if s.dir && u.files != nil {
			if err := u.files.Directory(s.index); err != nil {
				return err
			}
		}
	}
	return nil
}

// deliver starts with the part that the next chunk waits for, and ends with the one that waits for the previous chunk.
func (u *unpacker) deliver(ctx context.Context, segments []segment, continued, begun filePart) error {
	whole := segments
	if begun.hash != nil {
		whole = whole[:len(whole)-1]
		if err := u.deliverPart(ctx, segments[len(segments)-1], begun); err != nil {
			return err
		}
	}
	if continued.hash != nil {
		whole = whole[1:]
	}
	for _, s := range whole {
		if !s.dir && u.compare(s.index, sha256.Sum256(s.data)) {
			if err := u.store(s); err != nil {
				return err
			}
		}
	}
	if continued.hash != nil {
		return u.deliverPart(ctx, segments[0], continued)
	}
	return nil
}

func (u *unpacker) deliverPart(ctx context.Context, s segment, part filePart) error {
	err := part.hashed.Take(ctx, func() error {
		if part.hash.Write(s.data); s.isLast {
			u.compare(s.index, [sha256.Size]byte(part.hash.Sum(nil)))
		}
		return nil
	})
	if err != nil || u.files == nil {
		return err
	}
	return part.stored.Take(ctx, func() error { return u.store(s) })
}

func (u *unpacker) store(s segment) error {
	if u.files == nil {
		return nil
	}
	return u.files.File(s.index, s.offset, s.data)
}

func (u *unpacker) compare(index int, got [sha256.Size]byte) bool {
	want := u.listing.SHA256(index)
	if got == want {
		return true
	}
	u.faultsMu.Lock()
	defer u.faultsMu.Unlock()
	u.faults.Add(fault.Reject("file_digest", "has the SHA-256 %x in the payload, but %x in the manifest", got, want).
		At(u.listing.Header(index).Path).WithHint(hintWrongInside))
	return false
}
