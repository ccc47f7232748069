package redact

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Head returns s if it has at most limit characters. Otherwise it returns limit characters: the start of s,
// and a note of how many there were.
func Head(s string, limit int) string {
	total := utf8.RuneCountInString(s)
	if total <= limit {
		return s
	}
	note := fmt.Sprintf(" [cut from %d characters]", total)
	if len(note) > limit {
		note = ""
	}
	end := 0
	for range limit - len(note) {
		_, size := utf8.DecodeRuneInString(s[end:])
		end += size
	}
	return s[:end] + note
}

// Tail is a writer that keeps the end of a stream: its last Lines lines, and of those the last Bytes bytes.
// A limit of zero is none. Put a [Writer] or a [LineWriter] ahead of it.
type Tail struct {
	Lines, Bytes int

	kept    []byte
	trimAt  int
	omitted int64
}

func (t *Tail) Write(p []byte) (int, error) {
	if t.kept = append(t.kept, p...); len(t.kept) > t.trimAt {
		t.trim()
		t.trimAt = 2*len(t.kept) + 4096
	}
	return len(p), nil
}

// String returns what is kept.
func (t *Tail) String() string {
	t.trim()
	return string(t.kept)
}

// Omitted returns how many bytes came before [Tail.String].
func (t *Tail) Omitted() int64 {
	t.trim()
	return t.omitted
}

func (t *Tail) trim() {
	start := 0
	if t.Lines > 0 {
		end := len(bytes.TrimSuffix(t.kept, []byte("\n")))
		for line := 0; line < t.Lines && end >= 0; line++ {
			end = bytes.LastIndexByte(t.kept[:end], '\n')
		}
		start = end + 1
	}
	if t.Bytes > 0 && len(t.kept)-start > t.Bytes {
		start = len(t.kept) - t.Bytes
		for start < len(t.kept) && !utf8.RuneStart(t.kept[start]) {
			start++
		}
	}
	t.omitted += int64(start)
	t.kept = append(t.kept[:0], t.kept[start:]...)
}

// Last returns what a [Tail] keeps of s, after a line that says how much is missing, if anything is.
func Last(s string, lines, bytes int) string {
	t := Tail{Lines: lines, Bytes: bytes, kept: []byte(s)}
	if t.Omitted() == 0 {
		return s
	}
	return fmt.Sprintf("[%d earlier bytes cut]\n%s", t.Omitted(), t.String())
}

// FirstLine returns the first line of s that is not blank.
func FirstLine(s string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(s), "\n")
	return strings.TrimSpace(line)
}
