// Package render writes summaries and reports for people: as aligned text, or as Markdown for a pull request.
//
// Whatever came from a trial stays text in both: it can neither steer a terminal nor become a link, a mention or markup.
package render

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// The formats of a command that prints for people or programs.
const (
	Auto     = "auto"
	JSON     = "json"
	Table    = "table"
	Markdown = "markdown"
)

const (
	maxRows = 30
	maxCell = 160
)

// Choose resolves [Auto].
func Choose(format string, atTerminal bool) string {
	switch {
	case format != Auto:
		return format
	case atTerminal:
		return Table
	}
	return JSON
}

// Page is a document under way.
type Page struct {
	markdown bool
	out      bytes.Buffer
}

// NewPage begins a page in the format [Table] or [Markdown].
func NewPage(format string) *Page { return &Page{markdown: format == Markdown} }

// Bytes returns the page.
func (p *Page) Bytes() []byte { return p.out.Bytes() }

// Name returns a name or message from outside, as it may stand in a heading, a line or a cell.
func (p *Page) Name(s string) string { return p.Text(s, maxCell) }

// Text is [Page.Name] with a bound of one's own.
func (p *Page) Text(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, redact.Head(s, limit))
	if !p.markdown || s == "" {
		return s
	}
	// Only a code span keeps GitHub from linking addresses, people and issues. A backslash could undo the escape of a pipe.
	return "`" + strings.NewReplacer("`", "'", "|", `\|`, `\`, "∖").Replace(s) + "`"
}

func (p *Page) block() {
	if p.out.Len() > 0 {
		p.out.WriteByte('\n')
	}
}

// Heading adds the page's title.
func (p *Page) Heading(format string, args ...any) {
	if p.markdown {
		format = "### " + format
	}
	p.Line(format, args...)
}

// Line adds a paragraph.
func (p *Page) Line(format string, args ...any) {
	p.block()
	fmt.Fprintf(&p.out, format+"\n", args...)
}

// Table adds the first rows of a table that has total rows in all. It adds nothing if there are none.
func (p *Page) Table(header []string, rows [][]string, total int) {
	if len(rows) == 0 {
		return
	}
	p.block()
	rows = rows[:min(len(rows), maxRows)]
	if p.markdown {
		fmt.Fprintf(&p.out, "| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
		for _, row := range rows {
			fmt.Fprintf(&p.out, "| %s |\n", strings.Join(row, " | "))
		}
	} else {
		aligned := tabwriter.NewWriter(&p.out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(aligned, strings.ToUpper(strings.Join(header, "\t")))
		for _, row := range rows {
			fmt.Fprintln(aligned, strings.TrimRight(strings.Join(row, "\t"), "\t"))
		}
		aligned.Flush()
	}
	if total > len(rows) {
		p.Line("and %d more", total-len(rows))
	}
}

// Number spells a score with four decimals at most, and a missing one as "none".
func Number(v *float64) string {
	if v == nil {
		return "none"
	}
	if size := math.Abs(*v); size != 0 && size < 1e-3 || size >= 1e9 {
		return strconv.FormatFloat(*v, 'g', 3, 64)
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(*v, 'f', 4, 64), "0"), ".")
}

// Signed is [Number] for a difference.
func Signed(v float64) string {
	if v > 0 {
		return "+" + Number(&v)
	}
	return Number(&v)
}
