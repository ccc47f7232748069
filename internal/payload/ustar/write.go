// Package ustar writes and reads the few tar headers that a payload may hold: POSIX headers of regular files
// and directories with no owner and no time, and PAX records for a path or a size that does not fit.
//
// archive/tar is several times slower for each header, cannot be fed frame by frame,
// and passes over much that a payload must not contain. The tests hold this package against it.
package ustar

import (
	"encoding/binary"
	"strconv"
	"unicode/utf8"
)

const (
	// BlockSize is the unit of a tar.
	BlockSize = 512
	// EndSize is how many zeros end a tar.
	EndSize = 2 * BlockSize
)

const (
	typeFile = '0'
	typeDir  = '5'
	typePAX  = 'x'

	magic        = "ustar\x0000"
	maxOctalSize = 1<<33 - 1
)

// field is a range of a header block.
type field struct{ start, end int }

func (f field) in(block []byte) []byte { return block[f.start:f.end] }

var (
	nameField     = field{0, 100}
	modeField     = field{100, 108}
	uidField      = field{108, 116}
	gidField      = field{116, 124}
	sizeField     = field{124, 136}
	mtimeField    = field{136, 148}
	checksumField = field{148, 156}
	linkField     = field{157, 257}
	magicField    = field{257, 265}
	ownersField   = field{265, 329}
	prefixField   = field{345, 500}
)

const typeOffset = 156

// Header describes one member. The path of a directory has no final slash.
type Header struct {
	Path string
	Dir  bool
	Mode int64
	Size int64
}

// NewHeader describes a member with one of the two modes that a payload knows.
func NewHeader(path string, dir, executable bool, size int64) Header {
	if dir || executable {
		return Header{Path: path, Dir: dir, Mode: 0o755, Size: size}
	}
	return Header{Path: path, Mode: 0o644, Size: size}
}

// Padding returns how many zeros follow size bytes of data.
func Padding(size int64) int { return int(-size & (BlockSize - 1)) }

// Len returns how many bytes [Header.Append] adds.
func (h Header) Len() int {
	records := h.records()
	if records == "" {
		return BlockSize
	}
	return 2*BlockSize + len(records) + Padding(int64(len(records)))
}

// Append appends the blocks that stand before the member's data.
func (h Header) Append(dst []byte) []byte {
	if records := h.records(); records != "" {
		dst = Header{Path: "PaxHeader", Size: int64(len(records))}.appendBlock(dst, typePAX)
		dst = append(dst, records...)
		dst = append(dst, make([]byte, Padding(int64(len(records))))...)
	}
	if h.Dir {
		return h.appendBlock(dst, typeDir)
	}
	return h.appendBlock(dst, typeFile)
}

func (h Header) records() (records string) {
	slash := ""
	if h.Dir {
		slash = "/"
	}
	if len(h.Path)+len(slash) > nameField.end || !isASCII(h.Path) {
		records = record("path", h.Path+slash)
	}
	if h.Size > maxOctalSize {
		records += record("size", strconv.FormatInt(h.Size, 10))
	}
	return records
}

func isASCII(text string) bool {
	var bits byte
	for i := range len(text) {
		bits |= text[i]
	}
	return bits < utf8.RuneSelf
}

// record returns "LENGTH key=value\n", where LENGTH counts its own digits.
func record(key, value string) string {
	rest := " " + key + "=" + value + "\n"
	length := len(rest)
	for length != len(rest)+len(strconv.Itoa(length)) {
		length++
	}
	return strconv.Itoa(length) + rest
}

func (h Header) appendBlock(dst []byte, typeflag byte) []byte {
	dst = append(dst, make([]byte, BlockSize)...)
	block := dst[len(dst)-BlockSize:]
	if n := copy(nameField.in(block), h.Path); h.Dir && n < nameField.end {
		block[n] = '/'
	}
	if h.Size > maxOctalSize {
		h.Size = 0
	}
	putOctal(modeField.in(block), h.Mode)
	putOctal(uidField.in(block), 0)
	putOctal(gidField.in(block), 0)
	putOctal(sizeField.in(block), h.Size)
	putOctal(mtimeField.in(block), 0)
	block[typeOffset] = typeflag
	copy(magicField.in(block), magic)
	putOctal(checksumField.in(block), checksum(block))
	return dst
}

// putOctal fills all of a field but its final NUL.
func putOctal(field []byte, n int64) {
	for i := len(field) - 2; i >= 0; i-- {
		field[i] = '0' + byte(n&7)
		n >>= 3
	}
}

// checksum sums the bytes of a block, with its checksum field taken as spaces.
func checksum(block []byte) (sum int64) {
	// Four 16-bit lanes each take a quarter of the bytes, and 128 bytes cannot overflow one.
	const evenBytes = 0x00ff00ff00ff00ff
	var lanes uint64
	whole := (*[BlockSize]byte)(block)
	for at := 0; at < BlockSize; at += 16 {
		a, b := binary.LittleEndian.Uint64(whole[at:at+8]), binary.LittleEndian.Uint64(whole[at+8:at+16])
		lanes += a&evenBytes + a>>8&evenBytes + b&evenBytes + b>>8&evenBytes
	}
	for ; lanes != 0; lanes >>= 16 {
		sum += int64(lanes & 0xffff)
	}
	for _, b := range checksumField.in(block) {
		sum += ' ' - int64(b)
	}
	return sum
}
