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
	"unicode"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/internal/text/table"
)

// The formats of a command that prints for people or programs.
const (
	Auto     = "auto"
	JSON     = "json"
	Table    = "table"
	Markdown = "markdown"
	HTML     = "html" // written by package htmlpage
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
	rowLimit int
	out      bytes.Buffer
}

// NewPage begins a page in the format [Table] or [Markdown].
func NewPage(format string) *Page { return &Page{markdown: format == Markdown, rowLimit: maxRows} }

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

// Rows is a table whose cells are safe for its format.
type Rows struct {
	Header  []string
	Cells   [][]string
	Omitted int // rows beyond Cells
}

// Add appends a row.
func (r *Rows) Add(cells ...string) { r.Cells = append(r.Cells, cells) }

// Add adds the first rows of a table. It adds nothing if there are none.
func (p *Page) Add(rows Rows) {
	if len(rows.Cells) == 0 {
		return
	}
	p.block()
	shown := rows.Cells[:min(len(rows.Cells), p.rowLimit)]
	if p.markdown {
		fmt.Fprintf(&p.out, "| %s |\n|%s\n", strings.Join(rows.Header, " | "), strings.Repeat("---|", len(rows.Header)))
		for _, row := range shown {
			fmt.Fprintf(&p.out, "| %s |\n", strings.Join(row, " | "))
		}
	} else {
		var aligned table.Table
		aligned.Row(strings.Split(strings.ToUpper(strings.Join(rows.Header, "\t")), "\t")...)
		for _, row := range shown {
			aligned.Row(row...)
		}
		p.out.WriteString(aligned.String())
	}
	if more := rows.Omitted + len(rows.Cells) - len(shown); more > 0 {
		p.Line("and %d more", more)
	}
}

// Interval spells the ends of an estimate's interval.
func Interval(e evidence.Estimate) string {
	if e.Lower == nil {
		return Number(nil)
	}
	return Number(e.Lower) + " to " + Number(e.Upper)
}

// Number spells a score with four decimals at most, and a missing one as "none".
func Number(v *float64) string {
	if v == nil {
		return "none"
	}
	if size := math.Abs(*v); size != 0 && size < 1e-3 || size >= 1e15 {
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
