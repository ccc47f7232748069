package cache

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"strings"
	"time"
)

// SettleTime is how old a change must be before its stamp is remembered. A file system may count in whole seconds,
// so a later write within that time could leave the same stamp.
const SettleTime = 1100 * time.Millisecond

// Key is a SHA-256.
type Key = [sha256.Size]byte

// Stamp changes whenever a file does. The zero Stamp is that of no file.
type Stamp struct {
	Device, Inode       uint64
	Bytes, Mtime, Ctime int64
	Mode                uint32
}

// Marks are what the scan saw in a file. They are kept unjudged, since the next build may allow other fixtures.
type Marks uint8

// Record is one entry as a build saw it.
type Record struct {
	Path   string // "" for the root
	Stamp  Stamp  // zero if it was too young to be trusted
	SHA256 Key
	Marks  Marks

	// FirstChild and Next link a directory's records in the order of their paths. Only a parsed index has them.
	FirstChild, Next *Record
}

// Summary identifies the bundle that a build made.
type Summary struct {
	ContentDigest, ManifestSHA256, PayloadSHA256 Key
	ManifestBytes, PayloadBytes                  int64
	PayloadChecksum                              Checksum
}

// header is the part of an index that has a fixed size.
type header struct {
	Program Key // the executable that wrote it, and so its encoder and its scanner
	Listing Key // whatever else decided which names were taken
	Salt    [16]byte
	Secrets Key // a slow hash of the values that every file was found free of
	// SummaryKey is the key of the last frame, the seek table, which stands for the whole payload.
	SummaryKey Key
	Summary    Summary
	FrameCount uint32
}

// frameRecord says which compressed frame holds the entries that Key stands for.
type frameRecord struct {
	Key      Key
	Checksum Checksum
}

// index is all that is remembered of one tree, but for the frames' bytes.
type index struct {
	header
	frames []frameRecord
	root   *Record
}

// recordSize is that of a record without its path.
const recordSize = 5*8 + 4 + sha256.Size + 1 + 2

var order = binary.LittleEndian

// encode takes the records in the order of their paths, the root first.
func encode(h header, frames []frameRecord, count int, records iter.Seq[*Record]) []byte {
	const typicalPathSize = 48
	h.FrameCount = uint32(len(frames))
	data, _ := binary.Append(make([]byte, 0, count*(recordSize+typicalPathSize)), order, h) // both have a fixed size
	data, _ = binary.Append(data, order, frames)
	for r := range records {
		s := &r.Stamp
		for _, n := range [...]uint64{s.Device, s.Inode, uint64(s.Bytes), uint64(s.Mtime), uint64(s.Ctime)} {
			data = order.AppendUint64(data, n)
		}
		data = append(append(order.AppendUint32(data, s.Mode), r.SHA256[:]...), byte(r.Marks))
		data = append(order.AppendUint16(data, uint16(len(r.Path))), r.Path...)
	}
	return data
}

// parse returns nil unless data is a whole index of one tree.
func parse(data []byte) *index {
	x := new(index)
	n, err := binary.Decode(data, order, &x.header)
	if err != nil || x.FrameCount > maxFrames {
		return nil
	}
	x.frames = make([]frameRecord, x.FrameCount)
	size, err := binary.Decode(data[n:], order, x.frames)
	if err != nil {
		return nil
	}
	records := parseRecords(data[n+size:])
	if len(records) == 0 || records[0].Path != "" || !link(records) {
		return nil
	}
	x.root = &records[0]
	return x
}

func parseRecords(data []byte) []Record {
	count, pathBytes := 0, 0
	for rest := data; len(rest) > 0; count++ {
		if len(rest) < recordSize || len(rest) < recordSize+pathSize(rest) {
			return nil
		}
		pathBytes += pathSize(rest)
		rest = rest[recordSize+pathSize(rest):]
	}
	records := make([]Record, count)
	var paths strings.Builder // one allocation for all of them
	paths.Grow(pathBytes)
	for i := range records {
		number := func(field int) uint64 { return order.Uint64(data[8*field:]) }
		start, end := paths.Len(), recordSize+pathSize(data)
		paths.Write(data[recordSize:end])
		records[i] = Record{
			Path:   paths.String()[start:],
			Stamp:  Stamp{number(0), number(1), int64(number(2)), int64(number(3)), int64(number(4)), order.Uint32(data[40:])},
			SHA256: Key(data[44:]),
			Marks:  Marks(data[44+sha256.Size]),
		}
		data = data[end:]
	}
	return records
}

func pathSize(record []byte) int { return int(order.Uint16(record[recordSize-2:])) }

// link reports whether the paths ascend and each has its parent.
func link(records []Record) bool {
	type parent struct {
		path string
		tail **Record
	}
	// In sorted order, only a record whose path begins the current one can still get children.
	open := []parent{{"", &records[0].FirstChild}}
	for i := 1; i < len(records); i++ {
		r := &records[i]
		for !strings.HasPrefix(r.Path, open[len(open)-1].path) {
			open = open[:len(open)-1]
		}
		at, parentSize := len(open)-1, max(0, strings.LastIndexByte(r.Path, '/'))
		for len(open[at].path) > parentSize {
			at--
		}
		if r.Path <= records[i-1].Path || r.Path[0] == '/' || len(open[at].path) != parentSize {
			return false
		}
		*open[at].tail, open[at].tail = r, &r.Next
		open = append(open, parent{r.Path, &r.FirstChild})
	}
	return true
}
