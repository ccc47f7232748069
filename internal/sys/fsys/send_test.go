package fsys

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestSendFilePassesAPrefixOrNothing(t *testing.T) {
	content, path := bytes.Repeat([]byte("some bytes "), 100_000), filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	size := int64(len(content))
	if sent := SendFile(io.Discard, f, size); sent != 0 {
		t.Errorf("%d bytes were sent to what is no file", sent)
	}
	for _, flag := range []int{0, os.O_APPEND} { // the kernel refuses the second
		out, err := os.OpenFile(filepath.Join(t.TempDir(), "out"), os.O_WRONLY|os.O_CREATE|flag, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer out.Close()
		sent := SendFile(out, f, size+1)
		if got, _ := os.ReadFile(out.Name()); !bytes.Equal(got, content[:sent]) || runtime.GOOS == "linux" && flag == 0 && sent != size {
			t.Errorf("with the flag %#x, %d bytes were sent and %d arrived", flag, sent, len(got))
		}
	}
}
