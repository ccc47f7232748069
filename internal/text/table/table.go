// Package table aligns rows of text for a terminal.
package table

import (
	"strings"
	"text/tabwriter"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Table is a list of rows. The zero value is empty.
type Table struct{ rows strings.Builder }

// Row adds a line. A cell that a terminal would not show faithfully is quoted: much of the text comes from a Job or a store.
func (t *Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = strings.TrimSpace(cell); shown[i] != "" {
			shown[i] = fault.Quote(shown[i])
		}
	}
	t.rows.WriteString(strings.TrimRight(strings.Join(shown, "\t"), "\t") + "\n")
}

// String returns the rows, with two spaces between columns.
func (t *Table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = w.Write([]byte(t.rows.String())) // a Builder takes everything
	w.Flush()
	return text.String()
}
