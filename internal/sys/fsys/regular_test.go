package fsys

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyARegularFileOpens(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("file", []byte("text"), 0o600), os.Symlink("file", "link"), unix.Mkfifo("fifo", 0o600)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"link": ErrNotRegular, "fifo": ErrNotRegular, ".": ErrNotRegular, "/dev/null": ErrNotRegular, "absent": fs.ErrNotExist} {
		if _, err := OpenRegular(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	f, err := OpenRegular("file")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if text, err := io.ReadAll(f); string(text) != "text" {
		t.Errorf("read %q, %v", text, err)
	}
}

func TestALockEndsWithItsFile(t *testing.T) {
	dir := t.TempDir()
	first, _ := os.Open(dir)
	second, _ := os.Open(dir)
	defer second.Close()
	if err := Lock(first); err != nil {
		t.Fatal(err)
	}
	if taken, err := TryLock(second); taken || err != nil || !IsLocked(dir) {
		t.Errorf("a held lock was taken: %v, %v", taken, err)
	}
	first.Close()
	if IsLocked(dir) {
		t.Error("the lock outlived its file")
	}
	if taken, err := TryLock(second); !taken {
		t.Errorf("a free lock was not taken: %v", err)
	}
}
