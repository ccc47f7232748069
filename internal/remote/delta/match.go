package delta

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	// block is the length and the spacing of the indexed stretches of a source. Any match of twice that is found.
	block = 32
	// minResync is the shortest match that is taken where the last one would have gone on, as after an edit of equal length.
	minResync = 12
	// maxStep bounds how fast the search skips through bytes that match nothing. Steps are odd, so they meet every alignment.
	maxStep = 63
)

// match says that target[at:at+length] equals source[from:from+length].
type match struct{ at, from, length int }

// findMatches returns matches in order, without overlap. The search starts by assuming that target lies at source[shift:].
func findMatches(source, target []byte, shift int) (matches []match) {
	index := newIndex(source)
	for at, covered := 0, 0; at+minResync <= len(target); {
		from, length := at+shift, 0
		if from >= 0 && from < len(source) {
			length = commonPrefix(source[from:], target[at:])
		}
		if length < 4*block && at+block <= len(target) {
			found := index.find(target[at:])
			if n := commonPrefix(source[found:], target[at:]); n >= length+block {
				from, length = found, n
			}
		}
		if length < minResync {
			at += min((at-covered)>>8, maxStep) | 1
			continue
		}
		for at > covered && from > 0 && source[from-1] == target[at-1] {
			at, from, length = at-1, from-1, length+1
		}
		matches = append(matches, match{at, from, length})
		shift, at = from-at, at+length
		covered = at
	}
	return matches
}

func commonPrefix(a, b []byte) (n int) {
	const stride = 256
	limit := min(len(a), len(b))
	for n+stride <= limit && bytes.Equal(a[n:n+stride], b[n:n+stride]) {
		n += stride
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// index maps the hash of a block to one place where the source may have it.
type index struct {
	places []int32
	shift  int
}

func newIndex(source []byte) index {
	width := bits.Len(uint(len(source)/block)) + 1
	x := index{make([]int32, 1<<width), 64 - width}
	for at := 0; at+block <= len(source); at += block {
		x.places[x.slot(source[at:])] = int32(at)
	}
	return x
}

func (x index) find(data []byte) int { return int(x.places[x.slot(data)]) }

func (x index) slot(data []byte) (hash uint64) {
	const goldenRatio = 0x9E3779B97F4A7C15
	for i := 0; i < block; i += 8 {
		hash = (bits.RotateLeft64(hash, 29) ^ binary.LittleEndian.Uint64(data[i:])) * goldenRatio
	}
	return hash >> x.shift
}
