// Package redact takes secrets out of text that a person or a program will read, and bounds that text.
//
// Known values are found exactly, wherever they stand. Patterns are a net for the secrets that nobody named,
// and prove nothing. Always redact before bounding: a cut can leave half a secret that nothing recognizes.
package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

// Redactor replaces known values. It is safe for concurrent use, and a nil Redactor knows none.
type Redactor struct{ needles [][]byte }

// New returns a Redactor for the values that have [secretscan.MinLength] characters,
// as they are and as a JSON string or a URL would spell them.
func New(values ...string) *Redactor {
	var spellings []string
	for _, value := range values {
		if value = strings.TrimSpace(value); utf8.RuneCountInString(value) >= secretscan.MinLength {
			quoted, _ := json.Marshal(value) // strings always encode
			spellings = append(spellings, value, string(quoted[1:len(quoted)-1]), url.QueryEscape(value))
		}
	}
	slices.Sort(spellings)
	r := new(Redactor)
	for _, spelling := range slices.Compact(spellings) {
		r.needles = append(r.needles, []byte(spelling))
	}
	return r
}

// FromEnviron returns a Redactor for the variables that [secretscan.FromEnviron] picks.
func FromEnviron(environ []string, also ...string) *Redactor {
	var values []string
	for _, secret := range secretscan.FromEnviron(environ, also) {
		values = append(values, secret.Value)
	}
	return New(values...)
}

// String masks the known values in s. Values that overlap or touch become one mask, so no part of a longer one is left.
func (r *Redactor) String(s string) string {
	if r == nil || len(r.needles) == 0 {
		return s
	}
	var out strings.Builder
	w := r.Writer(&out)
	_, _ = io.WriteString(w, s) // a Builder cannot fail
	_ = w.Close()
	return out.String()
}

// Text masks the known values in s, and then all that [Patterns] finds.
func (r *Redactor) Text(s string) string { return Patterns(r.String(s)) }

// Writer masks known values in a stream, however it is cut into writes. It is not safe for concurrent use.
// It holds back only an end that may be the start of a value.
type Writer struct {
	out     io.Writer
	needles [][]byte
	held    []byte
	covered int  // how many of the held bytes belong to a value that began earlier
	masking bool // the last thing written was a mask
}

// Writer returns a [Writer] that writes to out.
func (r *Redactor) Writer(out io.Writer) *Writer {
	if r == nil {
		return &Writer{out: out}
	}
	return &Writer{out: out, needles: r.needles}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	return len(p), w.release(len(w.held) - w.undecided())
}

// Close writes what was held back. It does not close the writer beneath.
func (w *Writer) Close() error { return w.release(len(w.held)) }

// undecided returns the length of the longest end of the held bytes that a later write could complete to a value.
func (w *Writer) undecided() (longest int) {
	for _, needle := range w.needles {
		for n := min(len(needle)-1, len(w.held)); n > longest; n-- {
			if bytes.HasSuffix(w.held, needle[:n]) {
				longest = n
			}
		}
	}
	return longest
}

type span struct{ start, end int }

// spans returns, in order, the values that begin in the first n held bytes.
func (w *Writer) spans(n int) (spans []span) {
	if w.covered > 0 {
		spans = append(spans, span{0, w.covered})
	}
	for _, needle := range w.needles {
		for at := 0; ; at++ {
			i := bytes.Index(w.held[at:], needle)
			if at += i; i < 0 || at >= n {
				break
			}
			spans = append(spans, span{at, at + len(needle)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

// release writes the first n held bytes.
func (w *Writer) release(n int) error {
	var out []byte
	done := 0
	for _, s := range w.spans(n) {
		if s.start > done {
			out, w.masking = append(out, w.held[done:s.start]...), false
		}
		if !w.masking {
			out, w.masking = append(out, Mask...), true
		}
		done = max(done, s.end)
	}
	if done < n {
		out, w.masking = append(out, w.held[done:n]...), false
	}
	w.covered = max(0, done-n)
	w.held = append(w.held[:0], w.held[n:]...)
	if len(out) == 0 {
		return nil
	}
	_, err := w.out.Write(out)
	return err
}
