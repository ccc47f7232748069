package ustar

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxRecordBytes leaves room for the longest path and a size.
const maxRecordBytes = 8 << 10

// ErrEnd is what [Parse] makes of a block of zeros.
var ErrEnd = errors.New("the archive ends")

// plainZero is how nearly every writer spells 0, at the width of its field.
const plainZero = "00000000000\x00"

var zeroBlock [BlockSize]byte

// IsZero reports whether data holds only zeros.
func IsZero(data []byte) bool {
	for block := range slices.Chunk(data, BlockSize) {
		if !bytes.Equal(block, zeroBlock[:len(block)]) {
			return false
		}
	}
	return true
}

// Parse reads the header at the start of data, and returns its length n.
// If n is more than len(data), the header is not all there: call again with n bytes or more.
func Parse(data []byte) (h Header, n int, err error) {
	if len(data) < BlockSize {
		return h, BlockSize, nil
	}
	if bytes.Equal(data[:BlockSize], zeroBlock[:]) {
		return h, 0, ErrEnd
	}
	if h, err = parseBlock(data); err != nil {
		return h, 0, err
	}
	if data[typeOffset] != typePAX {
		err = h.settleType(data)
		return h, BlockSize, err
	}
	if h.Size > maxRecordBytes {
		return h, 0, fmt.Errorf("its PAX header has %d bytes, more than a path and a size need", h.Size)
	}
	recordsEnd := BlockSize + int(h.Size)
	second := recordsEnd + Padding(h.Size)
	if n = second + BlockSize; n > len(data) {
		return h, n, nil
	}
	if !IsZero(data[recordsEnd:second]) {
		return h, 0, errors.New("data follows its PAX records")
	}
	if h, err = parseBlock(data[second:]); err != nil {
		return h, 0, err
	}
	if err := h.applyRecords(string(data[BlockSize:recordsEnd])); err != nil {
		return h, 0, err
	}
	err = h.settleType(data[second:])
	return h, n, err
}

func parseBlock(block []byte) (h Header, err error) {
	if sum, ok := octal(checksumField.in(block)); !ok || sum != checksum(block) {
		return h, errors.New("its tar header is damaged")
	}
	if string(magicField.in(block)) != magic {
		return h, errors.New("its tar header is not in the POSIX format")
	}
	h.Path = text(nameField.in(block))
	if prefix := text(prefixField.in(block)); prefix != "" {
		h.Path = prefix + "/" + h.Path
	}
	var modeOK, sizeOK bool
	h.Mode, modeOK = octal(modeField.in(block))
	h.Size, sizeOK = octal(sizeField.in(block))
	if !modeOK || !sizeOK {
		return h, errors.New("its mode or size is not an octal number")
	}
	return h, nil
}

var refusedTypes = map[byte]string{
	'1': "a hard link", '2': "a symbolic link", '3': "a device", '4': "a device", '6': "a FIFO",
	'S': "a sparse file", 'g': "a global header", typePAX: "a second PAX header",
}

// settleType demands a plain file or directory that belongs to nobody.
func (h *Header) settleType(block []byte) error {
	switch typeflag := block[typeOffset]; typeflag {
	case typeDir:
		h.Dir, h.Path = true, strings.TrimSuffix(h.Path, "/")
	case typeFile, 0:
	default:
		what, known := refusedTypes[typeflag]
		if !known {
			what = fmt.Sprintf("of tar type %q", typeflag)
		}
		return fmt.Errorf("%q is %s, not a file or a directory", h.Path, what)
	}
	for _, f := range []field{uidField, gidField, mtimeField} {
		if text := f.in(block); string(text) == plainZero[len(plainZero)-len(text):] {
			continue
		}
		if n, ok := octal(f.in(block)); !ok || n != 0 {
			return fmt.Errorf("%q has an owner or a time", h.Path)
		}
	}
	if !IsZero(ownersField.in(block)) || !IsZero(linkField.in(block)) {
		return fmt.Errorf("%q has an owner's name or a link target", h.Path)
	}
	return nil
}

func (h *Header) applyRecords(records string) error {
	seen := map[string]bool{}
	for records != "" {
		digits, _, _ := strings.Cut(records, " ")
		length, err := strconv.Atoi(digits)
		if err != nil || length <= len(digits)+1 || length > len(records) || records[length-1] != '\n' {
			return errors.New("a PAX record is malformed")
		}
		key, value, _ := strings.Cut(records[len(digits)+1:length-1], "=")
		size, err := strconv.ParseUint(value, 10, 63)
		switch {
		case seen[key]:
			return fmt.Errorf("the PAX record %q stands twice", key)
		case key == "path":
			h.Path = value
		case key == "size" && err == nil:
			h.Size = int64(size)
		default:
			return fmt.Errorf("it has the PAX record %q; only a path and a size are allowed", key)
		}
		seen[key], records = true, records[length:]
	}
	return nil
}

func text(field []byte) string {
	field, _, _ = bytes.Cut(field, zeroBlock[:1])
	return string(field)
}

// octal reads digits with any spaces and NULs around them.
func octal(field []byte) (n int64, ok bool) {
	blank := func(b byte) bool { return b == ' ' || b == 0 }
	for len(field) > 0 && blank(field[0]) {
		field = field[1:]
	}
	for len(field) > 0 && blank(field[len(field)-1]) {
		field = field[:len(field)-1]
	}
	for _, digit := range field {
		if digit < '0' || digit > '7' {
			return 0, false
		}
		n = n<<3 | int64(digit-'0')
	}
	return n, true
}
