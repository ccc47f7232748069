package usercache

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCache(t *testing.T) Cache { return Open(filepath.Join(t.TempDir(), "a", "b")) }

func TestDir(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	t.Setenv("XDG_CACHE_HOME", "")
	base, _ := os.UserCacheDir()
	for value, want := range map[string]string{"": base + "/hfpipe", "off": "", "/x": "/x"} {
		if t.Setenv("HFPIPE_CACHE", value); Dir() != want {
			t.Errorf("%q gives %q", value, Dir())
		}
	}
	t.Setenv("HFPIPE_CACHE", "")
	if t.Setenv("HOME", ""); Dir() != "" {
		t.Errorf("no home gives %q", Dir())
	}
}

func TestItemsAreOwnerOnlyAndReplaced(t *testing.T) {
	c := newCache(t)
	for _, want := range []string{"first", ""} {
		c.Put("k", []byte(want))
		if got, ok := c.Get("k"); !ok || string(got) != want {
			t.Errorf("got %q, %v", got, ok)
		}
	}
	for path, want := range map[string]os.FileMode{c.dir: 0o700, c.path("k"): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	c.Remove("k")
	if left, _ := os.ReadDir(c.dir); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestDamageIsAMiss(t *testing.T) {
	c := newCache(t)
	c.Put("k", []byte("data"))
	item, err := os.ReadFile(c.path("k"))
	must(t, err)
	miss := func(what, key string) {
		t.Helper()
		if got, ok := c.Get(key); ok {
			t.Errorf("%s: got %q", what, got)
		}
	}
	for at := range item {
		must(t, os.WriteFile(c.path("k"), item[:at], 0o600))
		miss("truncated", "k")
		item[at] ^= 1
		must(t, os.WriteFile(c.path("k"), item, 0o600))
		miss("flipped", "k")
		item[at] ^= 1
	}
	must(t, os.WriteFile(c.path("other"), item, 0o600))
	miss("renamed", "other")
	must(t, syscall.Mkfifo(c.path("fifo"), 0o600))
	miss("a FIFO", "fifo")
	must(t, os.MkdirAll(c.path("dir")+"/x", 0o700))
	c.Put("dir", nil)
	miss("a directory", "dir")
}

func TestUnsafeDirectoryIsNotUsed(t *testing.T) {
	shared, file := t.TempDir(), filepath.Join(t.TempDir(), "file")
	must(t, os.Chmod(shared, 0o770))
	must(t, os.WriteFile(file, nil, 0o600))
	for _, dir := range []string{"", shared, file, file + "/below"} {
		c := Open(dir)
		c.Put("k", []byte("data"))
		if _, ok := c.Get("k"); ok || c.Enabled() {
			t.Errorf("%q is used", dir)
		}
	}
}

func TestTrimKeepsTheRecentlyUsed(t *testing.T) {
	c := newCache(t)
	sparse := func(path string, size int64, age int) {
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Truncate(path, size))
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
	}
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	foreign := filepath.Join(c.dir, "notes")
	sparse(foreign, MaxBytes, 9)
	sparse(c.path("used"), MaxBytes/2, 3)
	sparse(c.path("old"), 1, 2)
	sparse(c.path("new"), MaxBytes/2, 1)
	f, _ := c.OpenFile("used")
	f.Close()
	sparse(c.path("too large"), MaxBytes+1, -1)
	if c.Trim(); exists(c.path("too large")) || !exists(foreign) || !exists(c.path("used")) || !exists(c.path("new")) || exists(c.path("old")) {
		t.Error("the wrong items went")
	}
	for i := range MaxItems {
		must(t, os.WriteFile(c.path(strconv.Itoa(i)), nil, 0o600))
	}
	c.Trim()
	if left, _ := os.ReadDir(c.dir); len(left) != MaxItems+1 {
		t.Errorf("%d files are left", len(left))
	}
}

func TestACreatedFileOutlivesItsItem(t *testing.T) {
	c := newCache(t)
	f := c.CreateFile("k", []byte("da"), []byte("ta"))
	if f == nil {
		t.Fatal("no file")
	}
	defer f.Close()
	c.Remove("k")
	got := make([]byte, 4)
	if _, err := f.ReadAt(got, 0); err != nil || string(got) != "data" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPutTrims(t *testing.T) {
	c := newCache(t)
	huge := c.CreateFile("huge")
	defer huge.Close()
	must(t, huge.Truncate(MaxBytes+1))
	c.Put("k", nil)
	if f, _ := c.OpenFile("huge"); f != nil {
		t.Error("an item past the bound is left")
	}
}

func TestAProgramKeepsItsIdentity(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	info, err := os.Stat(self)
	must(t, err)
	if !strings.Contains(Program(), strconv.FormatInt(info.ModTime().UnixNano(), 10)) {
		t.Errorf("%q would differ in the next process", Program())
	}
}
