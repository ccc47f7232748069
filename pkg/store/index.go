package store

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// An index is a copy of a manifest in a fifth of its size, for reads that need little of the payload.
// It is a hint: the reader rebuilds bundle.json from it, and holds that to the content digest.
//
// It is zstd around one record for each entry and a last one for the payload. A record is its kind, then for an entry
// how many bytes its path shares with the previous one, the length of the rest and the rest, then for a file or
// the payload its size and its SHA-256. Numbers are unsigned varints. Compressing the JSON would take four times as long.
const (
	directoryRecord = iota
	fileRecord
	executableRecord
	payloadRecord
)

const (
	indexSuffix = ".v1.zst"
	// minIndexedBytes is the size of the smallest manifest that is worth an index.
	minIndexedBytes = 64 << 10
	// One path in indexFrameEntries ends a frame, so that an edit leaves the other frames as they were for a delta upload.
	indexFrameEntries = 512
	indexWindowBytes  = 1 << 20
	// minEntryBytes is less than any entry takes in bundle.json beside its path.
	minEntryBytes     = 40
	typicalEntryBytes = 100
	maxPathBytes      = 4095
)

func indexKey(digest string) string {
	return storepath.Indexes + "/" + strings.TrimPrefix(digest, canonical.DigestPrefix) + indexSuffix
}

func encodeIndex(m *bundle.Manifest) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(indexWindowBytes), zstd.WithEncoderCRC(false)) // the options are valid
	var index, frame []byte
	previous := ""
	for i := range m.Entries {
		e, start := &m.Entries[i], len(frame)
		frame, previous = appendEntry(frame, e, previous), e.Path
		if crc32.ChecksumIEEE(frame[start:])%indexFrameEntries == 0 {
			index, frame = encoder.EncodeAll(frame, index), frame[:0]
		}
	}
	frame = binary.AppendUvarint(append(frame, payloadRecord), uint64(m.Summary.PayloadBytes))
	frame, _ = hex.AppendDecode(frame, []byte(m.Summary.PayloadSHA256))
	return encoder.EncodeAll(frame, index)
}

func appendEntry(dst []byte, e *bundle.Entry, previous string) []byte {
	kind, shared := byte(fileRecord), 0
	if e.Dir {
		kind = directoryRecord
	} else if e.Executable {
		kind = executableRecord
	}
	for shared < min(len(previous), len(e.Path)) && previous[shared] == e.Path[shared] {
		shared++
	}
	dst = binary.AppendUvarint(append(dst, kind), uint64(shared))
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Path)-shared)), e.Path[shared:]...)
	if e.Dir {
		return dst
	}
	return append(binary.AppendUvarint(dst, uint64(e.Bytes)), e.SHA256[:]...)
}

var errBadIndex = errors.New("the index is damaged, or that of another manifest")

// decodeIndex returns the manifest of the content digest, which must have manifestBytes. That bounds its memory too.
func decodeIndex(r io.Reader, digest string, manifestBytes int64) (*bundle.Manifest, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(indexWindowBytes))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	in := indexReader{in: bufio.NewReader(decoder)}
	claimed := bundle.Manifest{Summary: bundle.Summary{ContentDigest: digest}, Entries: make([]bundle.Entry, 0, manifestBytes/typicalEntryBytes)}
	for room := manifestBytes; claimed.Summary.PayloadSHA256 == ""; {
		kind, e := in.record()
		if room -= int64(minEntryBytes + len(e.Path)); in.failed || room < 0 {
			return nil, errBadIndex
		}
		if kind == payloadRecord {
			claimed.Summary.PayloadBytes, claimed.Summary.PayloadSHA256 = e.Bytes, hex.EncodeToString(e.SHA256[:])
		} else {
			claimed.Entries = append(claimed.Entries, e)
		}
	}
	text, w := io.Pipe()
	defer text.Close()
	go func() {
		_, err := claimed.WriteTo(w)
		w.CloseWithError(err)
	}()
	m, err := bundle.ParseManifest(text)
	if err != nil || m.Size() != manifestBytes {
		return nil, errBadIndex
	}
	return m, nil
}

// indexReader returns zeros once it has failed.
type indexReader struct {
	in     *bufio.Reader
	path   []byte
	failed bool
}

func (r *indexReader) record() (kind int64, e bundle.Entry) {
	if kind = r.number(payloadRecord); kind != payloadRecord {
		shared := r.number(int64(len(r.path)))
		r.path = append(r.path[:shared], make([]byte, r.number(maxPathBytes-shared))...)
		r.fill(r.path[shared:])
		e = bundle.Entry{Path: string(r.path), Dir: kind == directoryRecord, Executable: kind == executableRecord}
	}
	if !e.Dir {
		e.Bytes = r.number(bundle.MaxPayloadBytes)
		r.fill(e.SHA256[:])
	}
	return kind, e
}

func (r *indexReader) number(limit int64) int64 {
	n, err := binary.ReadUvarint(r.in)
	if r.failed = r.failed || err != nil || n > uint64(limit); r.failed {
		return 0
	}
	return int64(n)
}

func (r *indexReader) fill(p []byte) {
	_, err := io.ReadFull(r.in, p)
	r.failed = r.failed || err != nil
}

// readIndex is a [manifestSource]. Whatever goes wrong, the caller turns to bundle.json.
func (s *Store) readIndex(ctx context.Context, digest string, stored objects.Info) (*bundle.Manifest, error) {
	if stored.Size < minIndexedBytes {
		return nil, errBadIndex
	}
	r, err := s.objects.Open(ctx, indexKey(digest))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return decodeIndex(io.LimitReader(r, stored.Size), digest, stored.Size)
}
