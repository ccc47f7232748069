package render

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestBounds(t *testing.T) {
	t.Parallel()
	for past := range 2 {
		p := NewPage(Table)
		p.Add(Rows{Header: []string{"h"}, Cells: slices.Repeat([][]string{{"row"}}, 30+past)})
		if got := string(p.Bytes()); strings.Count(got, "row") != 30 || strings.Count(got, "and 1 more") != past {
			t.Errorf("%d rows became\n%s", 30+past, got)
		}
		if got := p.Name(strings.Repeat("é", 160+past)); utf8.RuneCountInString(got) != 160 || strings.Count(got, "[cut") != past {
			t.Errorf("%d characters became %q", 160+past, got)
		}
	}
}
