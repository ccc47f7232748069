package htmlpage

import (
	"fmt"
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/render"
)

// The marks of a grid. A page of tens of thousands of trials has room for one character each, and no element.
const (
	highest = "●"
	between = "◐"
	lowest  = "○"
	invalid = "×"
	missing = "·"
)

// marker spells trials as marks. The type of a trial's exception follows its mark as a raised number.
type marker struct {
	metric     string
	low, high  float64
	exceptions []string
	numbers    map[string]int
}

func newMarker(metric string, summaries ...*evidence.Summary) *marker {
	m := &marker{metric: metric, high: 1, numbers: map[string]int{}}
	for _, s := range summaries {
		for _, e := range s.Ledger {
			m.low, m.high = min(m.low, e.Scores[metric]), max(m.high, e.Scores[metric])
		}
		for _, e := range s.Refigure().Exceptions {
			if e.Valid+e.Invalid > 0 {
				m.number(e.Type)
			}
		}
	}
	return m
}

func (m *marker) number(exception string) string {
	if m.numbers[exception] == 0 {
		m.exceptions = append(m.exceptions, exception)
		m.numbers[exception] = len(m.exceptions)
	}
	return strings.Map(func(digit rune) rune { return []rune("⁰¹²³⁴⁵⁶⁷⁸⁹")[digit-'0'] }, strconv.Itoa(m.numbers[exception]))
}

// byTask returns the marks of every task that was planned or ran.
func (m *marker) byTask(s *evidence.Summary) map[string]string {
	marks := map[string][]string{}
	entries, _ := s.Entries()
	for _, e := range entries {
		marks[e.Task] = append(marks[e.Task], m.mark(e))
	}
	for _, task := range s.Context.Dataset.Tasks {
		marks[task.Name] = append(marks[task.Name], strings.Repeat(missing, max(0, s.Context.Dataset.Attempts-len(marks[task.Name]))))
	}
	joined := make(map[string]string, len(marks))
	for task, all := range marks {
		joined[task] = strings.Join(all, "")
	}
	return joined
}

func (m *marker) mark(e evidence.Entry) (mark string) {
	switch score, scored := e.Scores[m.metric]; {
	case !scored:
		mark = invalid
	case score == m.high:
		mark = highest
	case score == m.low:
		mark = lowest
	default:
		mark = between
	}
	if e.Exception != "" {
		mark += m.number(e.Exception)
	}
	return mark
}

type gridRow struct{ marks, task string }

// grid must end the page, since it takes the room that is left. To fit, it first shortens the names and then leaves out the last rows.
func (p *page) grid(m *marker, order string, rows []gridRow) {
	if len(rows) == 0 {
		return
	}
	p.heading("Tasks by attempts")
	p.printf("<p><b>%s</b>%s &ensp;<b>%s</b>between &ensp;<b>%s</b>%s &ensp;<b>%s</b>no score &ensp;<b>%s</b>not run",
		highest, render.Number(&m.high), between, lowest, render.Number(&m.low), invalid, missing)
	for _, exception := range m.exceptions[:min(len(m.exceptions), maxRows)] {
		p.printf(" &ensp;<b>%s</b>%s", m.number(exception), plain(exception))
	}
	p.printf("</p>")
	p.aside(order)
	const closingBytes, rowBytes, leastName, unfolded, alignedMarks = 500, len("<p><b></b>"), 16, 300, 12
	room := MaxBytes - closingBytes - p.out.Len()
	widest := 0
	for _, row := range rows {
		room -= rowBytes + len(row.marks)
		widest = max(widest, utf8.RuneCountInString(row.marks))
	}
	nameBytes := max(room/len(rows), leastName)
	p.printf(`<style>.grid b{min-width:%.1fch}</style><div class="grid">`, 1.1*float64(min(widest, alignedMarks))) // 1.1 with the letter spacing
	shown := 0
	for _, row := range rows {
		name := shorten(plain(row.task), nameBytes)
		if p.out.Len()+rowBytes+len(row.marks)+max(nameBytes, len(name)) > MaxBytes-closingBytes/2 {
			break
		}
		if shown == unfolded {
			p.printf(`</div><details><summary>The other %d tasks</summary><div class="grid">`, len(rows)-shown)
		}
		p.printf("<p><b>%s</b>%s", row.marks, name)
		shown++
	}
	if p.printf("</div>"); shown > unfolded {
		p.printf("</details>")
	}
	if shown < len(rows) {
		p.aside(fmt.Sprintf("There is no room for the last %d tasks.", len(rows)-shown))
	}
}

// shorten cuts the middle out of a name until it takes at most limit bytes once escaped. Names tend to differ at their ends.
func shorten(name string, limit int) string {
	runes := []rune(name)
	for keep := min(len(runes), limit) / 2; len(html.EscapeString(name)) > limit; keep-- {
		name = string(slices.Concat(runes[:keep], []rune("…"), runes[len(runes)-keep:]))
	}
	return name
}
