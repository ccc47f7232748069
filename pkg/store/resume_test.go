package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADownloadKeepsWhatItReadsAndClosesItsSource(t *testing.T) {
	dir := t.TempDir()
	open := func(name, content string) *os.File {
		f, err := os.Create(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := f.WriteAt([]byte(content), 0); err != nil {
			t.Fatal(err)
		}
		return f
	}
	rest := open("rest", "second")
	d := &download{file: open("kept", "first "), have: 6, keeping: true, openRest: func() (io.ReadCloser, error) { return rest, nil }}
	var got strings.Builder
	_, err := io.Copy(&got, d)
	kept, _ := os.ReadFile(filepath.Join(dir, "kept"))
	if err != nil || got.String() != "first second" || string(kept) != got.String() {
		t.Errorf("got %q, %v, and kept %q", got.String(), err, kept)
	}
	if d.Close() != nil || !errors.Is(rest.Close(), fs.ErrClosed) {
		t.Error("the source is still open")
	}
}
