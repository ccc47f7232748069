package redact

import (
	"strings"
	"testing"
)

func TestALogHoldsOnlyTheStartOfALongLine(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	log, chunk := NewLog(&out, 2), []byte(strings.Repeat("é ", 1<<15))
	for range 40 {
		if _, err := log.Write(chunk); err != nil {
			t.Fatal(err)
		}
		if held := cap(log.cut.start) + cap(log.tail.kept); held > 1<<15 {
			t.Fatalf("it holds %d bytes", held)
		}
	}
	_, _ = log.Write([]byte("\nthe end"))
	want := Head(strings.Repeat(string(chunk), 40), maxLogLine) + "\nthe end"
	if err := log.Close(); err != nil || out.String() != want {
		t.Errorf("got %d bytes that end in %q, %v", out.Len(), out.String()[max(0, out.Len()-60):], err)
	}
}
