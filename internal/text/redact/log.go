package redact

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"
)

const maxLogLine = 2000

// Log is what a caller gets to read of a Job's log. It masks patterns, and can keep only the end.
// Its memory does not grow with the length of a line.
type Log struct {
	*LineWriter
	out  io.Writer
	tail *Tail // nil if every line is passed on as it comes
	cut  *lineCutter
}

// NewLog returns a Log that writes the last lines to out when it is closed, each cut at 2,000 characters.
// With 0 lines it writes them all, at once and uncut.
func NewLog(out io.Writer, lines int) *Log {
	if lines == 0 {
		return &Log{LineWriter: New().LineWriter(out)}
	}
	tail := &Tail{Lines: lines}
	cut := &lineCutter{out: tail}
	return &Log{New().LineWriter(cut), out, tail, cut}
}

// Close writes what is left. It does not close the writer beneath.
func (l *Log) Close() error {
	if err := l.LineWriter.Close(); err != nil || l.tail == nil {
		return err
	}
	l.cut.endLine("")
	end := l.tail.String()
	if omitted := l.tail.Omitted(); omitted > 0 {
		end = fmt.Sprintf("[%d earlier bytes cut]\n%s", omitted, end)
	}
	_, err := io.WriteString(l.out, end)
	return err
}

// lineCutter is [Head] for each line of a stream, and holds only the start of one.
type lineCutter struct {
	out        *Tail
	start      []byte
	characters int // of the line beyond start
}

func (c *lineCutter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(line, []byte("\n"))
		kept := min(len(text), (maxLogLine+1)*utf8.UTFMax-len(c.start))
		c.start = append(c.start, text[:kept]...)
		for _, b := range text[kept:] {
			if utf8.RuneStart(b) {
				c.characters++
			}
		}
		if ended {
			c.endLine("\n")
		}
	}
	return len(p), nil
}

func (c *lineCutter) endLine(end string) {
	text := string(c.start)
	if total := utf8.RuneCountInString(text) + c.characters; total > maxLogLine {
		note := fmt.Sprintf(" [cut from %d characters]", total)
		text = string([]rune(text)[:maxLogLine-len(note)]) + note
	}
	_, _ = c.out.Write([]byte(text + end)) // a Tail takes everything
	c.start, c.characters = c.start[:0], 0
}
