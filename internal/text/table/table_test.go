package table

import "testing"

func TestCellsAreAlignedAndCannotSteerTheTerminal(t *testing.T) {
	var table Table
	table.Row("run", "a\tb\x1b[2J", "")
	table.Row("", "more")
	table.Row("state", "é")
	if got, want := table.String(), "run    \"a\\tb\\x1b[2J\"\n       more\nstate  é\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
