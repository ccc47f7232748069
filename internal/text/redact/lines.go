package redact

import (
	"bytes"
	"io"
	"regexp"
	"strings"
)

// maxLine is how much of one line a [LineWriter] holds before it treats that much as a line.
const maxLine = 1 << 20

var (
	pemBegin = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]+-----`)
	// A line of a PEM block, perhaps behind a log's prefix. Any other line ends the block, so a stray label hides no log.
	pemLine = regexp.MustCompile(`(?:^|\s)(?:[A-Za-z0-9+/]{40,}=*|(?:Proc-Type|DEK-Info): .*)\s*$|^\s*(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/=]{4}\s*$|^\s*$`)
)

// LineWriter is [Redactor.Text] for a log: it masks known values and patterns, and writes whole lines.
// It is not safe for concurrent use.
type LineWriter struct {
	values *Writer
	lines  *lineMasker
}

// LineWriter returns a [LineWriter] that writes to out.
func (r *Redactor) LineWriter(out io.Writer) *LineWriter {
	lines := &lineMasker{out: out}
	return &LineWriter{r.Writer(lines), lines}
}

func (w *LineWriter) Write(p []byte) (int, error) { return w.values.Write(p) }

// Close writes a last line that has no end. It does not close the writer beneath.
func (w *LineWriter) Close() error {
	if err := w.values.Close(); err != nil {
		return err
	}
	return w.lines.release(len(w.lines.held))
}

type lineMasker struct {
	out   io.Writer
	held  []byte
	inPEM bool
}

func (m *lineMasker) Write(p []byte) (int, error) {
	m.held = append(m.held, p...)
	if i := bytes.LastIndexByte(p, '\n'); i >= 0 {
		return len(p), m.release(len(m.held) - len(p) + i + 1)
	}
	if len(m.held) > maxLine {
		return len(p), m.release(len(m.held))
	}
	return len(p), nil
}

func (m *lineMasker) release(n int) error {
	var out []byte
	for line := range strings.Lines(string(m.held[:n])) {
		ends := strings.Contains(line, "-----END ")
		if m.inPEM && (ends || pemLine.MatchString(line)) {
			m.inPEM = !ends
			continue
		}
		m.inPEM = !ends && strings.Contains(line, "-----BEGIN ") && pemBegin.MatchString(line)
		text := strings.TrimRight(line, "\r\n")
		out = append(append(out, Patterns(text)...), line[len(text):]...)
	}
	m.held = append(m.held[:0], m.held[n:]...)
	if len(out) == 0 {
		return nil
	}
	_, err := m.out.Write(out)
	return err
}
