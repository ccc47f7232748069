package unpack

import (
	"errors"

	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const hintWrongInside = "the payload does not hold what its manifest lists; do not use this bundle"

// segment is a directory, a whole file, or the part of a file that lies in one chunk.
type segment struct {
	index  int // in the listing
	dir    bool
	isLast bool
	offset int64
	data   []byte
}

// memberChecker follows the decompressed tar, chunk by chunk, and holds each header against the listing.
type memberChecker struct {
	Listing
	begun  int   // how many headers have come
	budget int64 // of decompressed bytes

	header  []byte // the start of a header that the last chunk cut
	current ustar.Header
	left    int64 // of the current file's data
	padding int
	ended   bool
	endSize int64
}

func (c *memberChecker) allBegun() bool { return c.begun == c.Count }

// nextPath returns the path of the member that is due.
func (c *memberChecker) nextPath() string { return c.Header(c.begun).Path }

func wrongInside(path, format string, args ...any) error {
	return fault.Reject("payload_invalid", format, args...).At(path).WithHint(hintWrongInside)
}

// feed appends the segments of the next chunk. They point into it.
func (c *memberChecker) feed(segments []segment, chunk []byte) (_ []segment, err error) {
	if c.budget -= int64(len(chunk)); c.budget < 0 {
		return nil, fault.Reject(rules.CodeLimit, "decompresses to more than its entries can account for").At(c.Name).WithHint(hintWrongInside)
	}
	for len(chunk) > 0 && err == nil {
		var n int
		switch {
		case c.left > 0:
			n = int(min(c.left, int64(len(chunk))))
			segments = append(segments, segment{index: c.begun - 1, isLast: int64(n) == c.left, offset: c.current.Size - c.left, data: chunk[:n]})
			c.left -= int64(n)
		case c.padding > 0:
			n = min(c.padding, len(chunk))
			if c.padding -= n; !ustar.IsZero(chunk[:n]) {
				err = wrongInside(c.current.Path, "data is hidden in the padding after it")
			}
		case c.ended || c.allBegun() && len(c.header) == 0 && ustar.IsZero(chunk):
			n = len(chunk)
			if c.endSize, c.ended = c.endSize+int64(n), true; !ustar.IsZero(chunk) {
				err = wrongInside(c.Name, "data follows the last entry of the manifest")
			}
		default:
			var complete bool
			if n, complete, err = c.readHeader(chunk); complete && c.left == 0 {
				segments = append(segments, segment{index: c.begun - 1, dir: c.current.Dir, isLast: true})
			}
		}
		chunk = chunk[n:]
	}
	return segments, err
}

// readHeader takes as much of the next header as chunk has.
func (c *memberChecker) readHeader(chunk []byte) (used int, complete bool, _ error) {
	var h ustar.Header
	var size int
	var err error
	if len(c.header) == 0 {
		h, size, err = ustar.Parse(chunk)
		used = min(size, len(chunk))
		if complete = size <= len(chunk); !complete {
			c.header = append(c.header, chunk...)
		}
	} else {
		_, size, _ = ustar.Parse(c.header)
		used = min(size-len(c.header), len(chunk))
		c.header = append(c.header, chunk[:used]...)
		h, size, err = ustar.Parse(c.header)
		if complete = size <= len(c.header); complete {
			c.header = c.header[:0]
		}
	}
	switch {
	case err == nil && !complete:
		return used, false, nil
	case c.allBegun() && err == nil:
		return 0, false, wrongInside(h.Path, "is in the payload, but not in the manifest or twice")
	case c.allBegun():
		return 0, false, wrongInside(c.Name, "data follows the last entry of the manifest")
	case errors.Is(err, ustar.ErrEnd):
		return 0, false, c.missing()
	case err != nil:
		return 0, false, wrongInside(c.nextPath(), "the member in its place is refused: %w", err)
	}
	return used, true, c.begin(h)
}

func (c *memberChecker) begin(got ustar.Header) error {
	switch want := c.Header(c.begun); {
	case got.Path != want.Path:
		return wrongInside(want.Path, "is next in the manifest, but the payload has %q", got.Path)
	case got.Dir != want.Dir:
		return wrongInside(want.Path, "is a file in one of manifest and payload, and a directory in the other")
	case got.Mode != want.Mode:
		return wrongInside(want.Path, "has mode %04o in the payload, but %04o in the manifest", got.Mode, want.Mode)
	case got.Size != want.Size:
		return wrongInside(want.Path, "has %d bytes in the payload, but %d in the manifest", got.Size, want.Size)
	}
	c.begun++
	c.current, c.left, c.padding = got, got.Size, ustar.Padding(got.Size)
	return nil
}

func (c *memberChecker) missing() error {
	return wrongInside(c.nextPath(), "is in the manifest, but the payload ends before it")
}

// finish is called after the last chunk.
func (c *memberChecker) finish() error {
	switch {
	case c.left > 0:
		return wrongInside(c.current.Path, "the payload ends inside it")
	case !c.allBegun():
		return c.missing()
	case c.endSize < ustar.EndSize:
		return wrongInside(c.Name, "its tar does not end with two blocks of zeros")
	}
	return nil
}
