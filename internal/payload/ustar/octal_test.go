package ustar

import "testing"

func TestNumbersMayBePaddedOnBothSides(t *testing.T) {
	for field, want := range map[string]int64{"  644 \x00": 0o644, "0000017\x00": 0o17, "\x00\x00": 0, "  ": 0, "": 0} {
		if got, ok := octal([]byte(field)); !ok || got != want {
			t.Errorf("%q: got %o (%v), want %o", field, got, ok, want)
		}
	}
	if _, ok := octal([]byte("6 4")); ok {
		t.Error("a space between digits is accepted")
	}
}
