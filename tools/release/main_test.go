package main

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestAnArchiveKeepsOnlyNamesBytesAndTheExecutableBit(t *testing.T) {
	var first, second bytes.Buffer
	if err := archive(&first, "top", fstest.MapFS{"bin/a": {Data: []byte("a"), Mode: 0o700}, "b": {Mode: 0o600}}); err != nil {
		t.Fatal(err)
	}
	later := fstest.MapFS{"bin/a": {Data: []byte("a"), Mode: 0o775, ModTime: time.Now()}, "b": {Mode: 0o664, ModTime: time.Now()}}
	if err := archive(&second, "top", later); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("the umask or the time changed the archive")
	}
	list := exec.Command("tar", "-tzvf", "-")
	list.Stdin = &first
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		got = append(got, fields[0]+" "+fields[len(fields)-1])
	}
	if want := "drwxr-xr-x top/, -rw-r--r-- top/b, drwxr-xr-x top/bin/, -rwxr-xr-x top/bin/a"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
