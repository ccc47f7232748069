// Package secretscan finds private keys, tokens of Git hosts and known secret values in some bytes, and says which names mark a secret.
//
// A finding says which secret and where, never the value.
package secretscan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"unicode/utf8"
)

// MinLength is the fewest characters of a value that is looked for. Shorter ones occur by chance.
const MinLength = 8

const (
	gramSize   = 4
	filterBits = 15
)

// Secret is a value that must not occur, and the name by which to report it.
type Secret struct{ Name, Value string }

// Finding is the first occurrence of one secret.
type Finding struct {
	Name   string // of the known secret, or else [PrivateKey], [GitHubToken] or [GitLabToken]
	Offset int64
	Line   int // set by ScanReader only
}

// Scanner is safe for concurrent use.
//
// It looks at one four-byte gram in every stride bytes. The stride is short enough that one of those
// lies inside any occurrence of any needle, so bytes are compared only when a gram is known.
type Scanner struct {
	stride int
	reach  int
	filter [1 << filterBits]bool
	grams  map[uint32][]candidate
}

// candidate says that a gram stands at some offset of a needle.
type candidate struct {
	name   string
	needle []byte
	offset int
}

// New returns a scanner for private keys, Git tokens and those known secrets that have [MinLength] characters.
func New(known []Secret) *Scanner {
	needles := []Secret{{Value: keyLabelEnd}}
	s := &Scanner{stride: len(keyLabelEnd) - gramSize + 1, reach: keyReach, grams: map[uint32][]candidate{}}
	for _, secret := range known {
		if utf8.RuneCountInString(secret.Value) >= MinLength {
			needles = append(needles, secret)
			s.stride = min(s.stride, len(secret.Value)-gramSize+1)
			s.reach = max(s.reach, len(secret.Value))
		}
	}
	for _, secret := range needles {
		needle := []byte(secret.Value)
		for offset := range s.stride {
			gram := binary.LittleEndian.Uint32(needle[offset:])
			s.filter[slot(gram)] = true
			s.grams[gram] = append(s.grams[gram], candidate{secret.Name, needle, offset})
		}
	}
	return s
}

func slot(gram uint32) uint32 { return gram * 0x9E3779B1 >> (32 - filterBits) }

// Reach is the most bytes that a secret spans. Parts of a stream must overlap by that much.
func (s *Scanner) Reach() int { return s.reach }

// Scan returns the first occurrence of each secret that lies wholly in data.
func (s *Scanner) Scan(data []byte) (found []Finding) {
	for at := s.nextKnownGram(data, 0); at != -1; at = s.nextKnownGram(data, at+s.stride) {
		for _, c := range s.grams[binary.LittleEndian.Uint32(data[at:])] {
			start := at - c.offset
			if start < 0 || has(found, c.name) || !bytes.HasPrefix(data[start:], c.needle) {
				continue
			}
			if c.name != PrivateKey || isPrivateKey(data, start) {
				found = append(found, Finding{Name: c.name, Offset: int64(start)})
			}
		}
	}
	return appendTokens(found, data)
}

// nextKnownGram is the hot loop, kept separate so that its few values stay in registers.
func (s *Scanner) nextKnownGram(data []byte, at int) int {
	filter, stride := &s.filter, s.stride
	for last := len(data) - gramSize; at <= last; at += stride {
		if filter[slot(binary.LittleEndian.Uint32(data[at:at+gramSize]))] {
			return at
		}
	}
	return -1
}

func has(found []Finding, name string) bool {
	return slices.ContainsFunc(found, func(f Finding) bool { return f.Name == name })
}

// ScanReader returns the first occurrence of each secret in r, with its line.
func (s *Scanner) ScanReader(r io.Reader) (found []Finding, _ error) {
	window := make([]byte, 2*s.reach+(64<<10))
	var offset int64 // of the window
	line, kept := 1, 0
	for {
		n, err := io.ReadFull(r, window[kept:])
		data := window[:kept+n]
		for _, f := range s.Scan(data) {
			if !has(found, f.Name) {
				found = append(found, Finding{f.Name, offset + f.Offset, line + bytes.Count(data[:f.Offset], []byte("\n"))})
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return found, nil
		} else if err != nil {
			return found, err
		}
		passed := len(data) - s.reach
		line += bytes.Count(data[:passed], []byte("\n"))
		offset += int64(passed)
		kept = copy(window, data[passed:])
	}
}
