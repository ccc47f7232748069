// Package cache remembers the last build of a tree, so that the next one reads and compresses only what changed.
//
// It keeps an index, with the stamp and the SHA-256 of each entry, and the compressed frames. A frame is found by a hash
// of the entries that it holds, so a build with the cache gives the bytes of one without. Everything read from the cache
// is held to a checksum first. There is no lock: items are replaced atomically, and a build keeps those it needs open.
package cache

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/zeebo/xxh3"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

const (
	// A payload past these limits is cached only up to them, so that one tree cannot push out all others.
	maxFrames     = usercache.MaxItems / 2
	maxFrameBytes = usercache.MaxBytes / 2
	// secretRounds makes guessing a variable's value from the index slow.
	secretRounds = 20_000
	bufferSize   = 256 << 10
)

// Session is one build's use of the cache. [Session.Load] and [Session.Read] are safe for concurrent use on different frames.
type Session struct {
	store     usercache.Cache
	key       string
	previous  *index
	checksums map[Key]Checksum // of the previous frames
	next      header

	held      []heldFrame // by position in the payload
	keptBytes int64
}

type heldFrame struct {
	file     *os.File
	size     int64
	checksum Checksum
}

// Open reads what is remembered under key, which names a tree and its options.
// secrets are the values that this build scans for. The caller closes the session.
func Open(store usercache.Cache, key string, secrets []string) *Session {
	s := &Session{store: store, key: "bundle index " + key, checksums: map[Key]Checksum{}, held: make([]heldFrame, frameLimit())}
	s.next.Program = sha256.Sum256([]byte(usercache.Program()))
	data, _ := store.Get(s.key)
	if s.previous = parse(data); s.previous == nil || s.previous.Program != s.next.Program {
		s.previous = new(index)
		_, _ = rand.Read(s.previous.Salt[:]) // it cannot fail
	}
	for _, f := range s.previous.frames {
		s.checksums[f.Key] = f.Checksum
	}
	s.next.Salt = s.previous.Salt
	if len(secrets) > 0 {
		sum, _ := pbkdf2.Key(sha256.New, fmt.Sprintf("%q", slices.Sorted(slices.Values(secrets))), s.next.Salt[:], secretRounds, sha256.Size)
		s.next.Secrets = Key(sum)
	}
	return s
}

// frameLimit leaves most file descriptors to the build.
func frameLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // without it, no frame is kept
	return int(min(limit.Cur/4, maxFrames))
}

// Root returns the records of the last build, or nil.
func (s *Session) Root() *Record { return s.previous.root }

// SameListing notes what decides, beside the key, which names are taken, and reports whether it did so last time too.
func (s *Session) SameListing(listing Key) bool {
	s.next.Listing = listing
	return listing == s.previous.Listing
}

// Scanned reports whether the remembered files are known to be free of this build's secrets.
func (s *Session) Scanned() bool {
	return s.next.Secrets == s.previous.Secrets || s.next.Secrets == Key{}
}

// Summary returns that of the last payload, if its seek table had this key.
func (s *Session) Summary(key Key) (Summary, bool) {
	return s.previous.Summary, key == s.previous.SummaryKey
}

func (s *Session) frameKey(checksum Checksum) string { return s.key + " frame " + string(checksum[:]) }

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Load looks for a remembered frame with that key, checks it, and holds it for that position of the payload.
func (s *Session) Load(position int, key Key) bool {
	checksum, known := s.checksums[key]
	if position >= len(s.held) || !known {
		return false
	}
	f, size := s.store.OpenFile(s.frameKey(checksum))
	if f == nil {
		return false
	}
	s.Release(position)
	s.held[position] = heldFrame{file: f, size: size, checksum: checksum}
	hash := xxh3.New()
	if copyBuffered(hash, s.Read(position)) != nil || hash.Sum128().Bytes() != checksum {
		s.Release(position)
	}
	return s.Holds(position)
}

// Holds reports whether a frame is held for that position.
func (s *Session) Holds(position int) bool {
	return position < len(s.held) && s.held[position].file != nil
}

// Release lets go of the frame at that position, if there is one.
func (s *Session) Release(position int) {
	if s.Holds(position) {
		s.held[position].file.Close()
		s.held[position] = heldFrame{}
	}
}

// Read returns the bytes of a held frame.
func (s *Session) Read(position int) *io.SectionReader {
	return io.NewSectionReader(s.held[position].file, 0, s.held[position].size)
}

func copyBuffered(w io.Writer, r io.Reader) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, r, buffer[:]) // a ReadFrom would use a small buffer
	return err
}

// sendFrame spares the copy through this process, where w allows.
func (s *Session) sendFrame(w io.Writer, position int) error {
	frame := s.held[position]
	if sent := fsys.SendFile(w, frame.file, frame.size); sent < frame.size {
		return copyBuffered(w, io.NewSectionReader(frame.file, sent, frame.size-sent))
	}
	return nil
}

// Copy writes the first count frames, which are held.
func (s *Session) Copy(ctx context.Context, w io.Writer, count int) (err error) {
	for position := 0; position < count && err == nil; position++ {
		if err = ctx.Err(); err == nil {
			err = s.sendFrame(w, position)
		}
	}
	return err
}

// Keep stores the frame at that position unless it is held already, and reports whether it is held now.
// Frames come in order.
func (s *Session) Keep(position int, frame []byte) bool {
	if s.keptBytes += int64(len(frame)); position < len(s.held) && !s.Holds(position) && s.keptBytes <= maxFrameBytes {
		checksum := xxh3.Hash128(frame).Bytes()
		s.held[position] = heldFrame{s.store.CreateFile(s.frameKey(checksum), frame), int64(len(frame)), checksum}
	}
	return s.Holds(position)
}

// Commit remembers a build that held: count records, the root first, and the key of each position of the payload.
// A build that compressed nothing passes no keys, and leaves the frames and the summary as they were.
func (s *Session) Commit(count int, records iter.Seq[*Record], keys []Key, summary Summary) {
	frames := s.previous.frames
	s.next.SummaryKey, s.next.Summary = s.previous.SummaryKey, s.previous.Summary
	if len(keys) > 0 {
		frames, s.next.SummaryKey, s.next.Summary = nil, keys[len(keys)-1], summary
	}
	for position, key := range keys {
		if s.Holds(position) {
			frames = append(frames, frameRecord{key, s.held[position].checksum})
		}
	}
	for _, old := range s.previous.frames {
		if !lists(frames, old.Checksum) {
			s.store.Remove(s.frameKey(old.Checksum))
		}
	}
	s.store.Put(s.key, encode(s.next, frames, count, records))
	s.previous.frames = frames
}

func lists(frames []frameRecord, checksum Checksum) bool {
	return slices.ContainsFunc(frames, func(f frameRecord) bool { return f.Checksum == checksum })
}

// Close releases the frames, and removes those that no index lists: they may hold what the build refused.
func (s *Session) Close() {
	for position, f := range s.held {
		if f.file != nil && !lists(s.previous.frames, f.checksum) {
			s.store.Remove(s.frameKey(f.checksum))
		}
		s.Release(position)
	}
}
