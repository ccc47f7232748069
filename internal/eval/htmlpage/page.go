// Package htmlpage writes a summary, a comparison or a list of jobs as one HTML file that needs nothing else.
//
// A page has no script and makes no request, and its policy forbids both. It never tells two things apart by colour alone.
// It does not use html/template, whose reflection would keep the linker from dropping unused code from the toolkit.
package htmlpage

import (
	"bytes"
	_ "embed"
	"fmt"
	"html"
	"strings"
	"unicode"

	"github.com/hfpipe/hfpipe/internal/eval/render"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

//go:embed style.css
var style string

// MaxBytes bounds a page, however many trials it shows.
const MaxBytes = 2_000_000

const (
	maxText = 300
	maxRows = 200
)

type page struct{ out bytes.Buffer }

func newPage(title string) *page {
	p := new(page)
	p.printf(`<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">`+
		`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">`+
		`<link rel="icon" href="data:,"><title>%s</title>`, title)
	p.out.WriteString("<style>" + style + "</style>")
	p.printf("<h1>%s</h1>\n", title)
	return p
}

// printf escapes every string among args, so markup can come only from format.
func (p *page) printf(format string, args ...any) {
	for i, arg := range args {
		if text, isText := arg.(string); isText {
			args[i] = html.EscapeString(text)
		}
	}
	fmt.Fprintf(&p.out, format, args...)
}

// plain bounds a text from outside, and takes out what is invisible or would turn the line around.
func plain(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, redact.Head(s, maxText))
}

func (p *page) heading(text string) { p.printf("<h2>%s</h2>\n", text) }

func (p *page) lines(lines ...string) {
	for _, line := range lines[:min(len(lines), maxRows)] {
		p.printf("<p>%s</p>\n", line)
	}
}

func (p *page) aside(text string) { p.printf(`<p class="faint">%s</p>`, text) }

// folded is [page.table] for one that may be long, and then opens on a click.
func (p *page) folded(heading string, rows render.Rows) {
	const short = 30
	if len(rows.Cells) <= short {
		p.table(heading, rows)
		return
	}
	p.heading(heading)
	p.printf("<details><summary>%d rows</summary>", len(rows.Cells)+rows.Omitted)
	p.table("", rows)
	p.printf("</details>")
}

// table adds nothing, not even its heading, if there are no rows. No one table takes more than a twentieth of the page.
func (p *page) table(heading string, rows render.Rows) {
	if len(rows.Cells) == 0 {
		return
	}
	if heading != "" {
		p.heading(heading)
	}
	end, shown := p.out.Len()+MaxBytes/20, 0
	p.printf(`<div class="scroll"><table><thead><tr>`)
	for _, name := range rows.Header {
		p.printf("<th>%s", name)
	}
	p.printf("<tbody>")
	for ; shown < len(rows.Cells) && p.out.Len() < end; shown++ {
		p.printf("\n<tr>")
		for _, cell := range rows.Cells[shown] {
			p.printf("<td>%s", cell)
		}
	}
	p.printf("</table></div>\n")
	if more := rows.Omitted + len(rows.Cells) - shown; more > 0 {
		p.aside(fmt.Sprintf("and %d more", more))
	}
}
