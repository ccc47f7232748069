package redact

import (
	"fmt"
	"io"
	"strings"
)

const maxLogLine = 2000

// Log is what a caller gets to read of a Job's log. It masks patterns, and can keep only the end.
type Log struct {
	*LineWriter
	out  io.Writer
	tail *Tail // nil if every line is passed on as it comes
}

// NewLog returns a Log that writes the last lines to out when it is closed, each cut at 2,000 characters.
// With 0 lines it writes them all, at once and uncut.
func NewLog(out io.Writer, lines int) *Log {
	if lines == 0 {
		return &Log{LineWriter: New().LineWriter(out)}
	}
	tail := &Tail{Lines: lines}
	return &Log{New().LineWriter(tail), out, tail}
}

// Close writes what is left. It does not close the writer beneath.
func (l *Log) Close() error {
	if err := l.LineWriter.Close(); err != nil || l.tail == nil {
		return err
	}
	var end strings.Builder
	if omitted := l.tail.Omitted(); omitted > 0 {
		fmt.Fprintf(&end, "[%d earlier bytes cut]\n", omitted)
	}
	for line := range strings.Lines(l.tail.String()) {
		text := strings.TrimSuffix(line, "\n")
		end.WriteString(Head(text, maxLogLine) + line[len(text):])
	}
	_, err := io.WriteString(l.out, end.String())
	return err
}
