package frames

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

// table returns a seek table of rows of two numbers.
func table(rows ...uint32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, slices.Concat([]uint32{seekTableMagic, uint32(4*len(rows) + 9)}, rows, []uint32{uint32(len(rows) / 2)}))
	return binary.LittleEndian.AppendUint32(append(data, noChecksums), seekableMagic)
}

func TestParseTable(t *testing.T) {
	good := table(10, 100, 20, MaxSize)
	size, plainSize := int64(30+len(good)), int64(100+MaxSize)
	for _, tail := range [][]byte{good, append([]byte("frames"), good...)} {
		if got := ParseTable(tail, size, plainSize); !slices.Equal(got, []Span{{0, 10, 0, 100}, {10, 20, 100, MaxSize}}) {
			t.Errorf("got %v", got)
		}
	}
	bad := [][]byte{
		nil, good[1:], good[len(good)-16:], table(10, 99, 20, MaxSize+1), table(0, 100, 30, MaxSize), table(11, 100, 20, MaxSize), table(10, 99, 20, MaxSize),
	}
	for at := len(good) - tableFooterSize; at < len(good); at++ {
		bad = append(bad, slices.Clone(good))
		bad[len(bad)-1][at] ^= 0x80
	}
	for i, tail := range bad {
		if got := ParseTable(tail, size, plainSize); got != nil {
			t.Errorf("table %d: %v", i, got)
		}
	}
}

func TestTheTailHoldsTheTableOfTheSmallestFrames(t *testing.T) {
	// A file just over 4 MiB after a tiny one makes three frames.
	const repeats = 8000
	if need := int64(len(table(make([]uint32, 2*3*repeats)...))); TailSize(repeats*4<<20) < need || TailSize(repeats*4<<20) > 2*need {
		t.Errorf("%d bytes for a table of %d", TailSize(repeats*4<<20), need)
	}
}

func FuzzParseTable(f *testing.F) {
	f.Add(table(10, 100, 20, 5), int64(63), int64(105))
	f.Fuzz(func(t *testing.T, tail []byte, size, plainSize int64) {
		for _, s := range ParseTable(bytes.Clone(tail), size, plainSize) {
			if s.Size <= 0 || s.Offset+s.Size > size || s.PlainSize > MaxSize || s.PlainOffset+s.PlainSize > plainSize {
				t.Fatalf("%+v", s)
			}
		}
	})
}
