package cache

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

func recordsOf(paths ...string) (records []*Record) {
	for i, path := range paths {
		n := int64(10 * i)
		records = append(records, &Record{Path: path, Stamp: Stamp{uint64(n + 1), uint64(n + 2), n + 3, -n - 4, n + 5, uint32(n + 6)}, SHA256: Key{0: byte(i), 31: 7}, Marks: Marks(i)})
	}
	return records
}

func indexOf(paths ...string) []byte {
	return encode(header{Salt: [16]byte{1}}, []frameRecord{{Key{2}, [16]byte{3}}}, len(paths), slices.Values(recordsOf(paths...)))
}

// outline writes a record with its children in brackets, and collects them all.
func outline(r *Record, all map[string]Record) string {
	all[r.Path] = Record{Path: r.Path, Stamp: r.Stamp, SHA256: r.SHA256, Marks: r.Marks}
	var children []string
	for child := r.FirstChild; child != nil; child = child.Next {
		children = append(children, outline(child, all))
	}
	if children == nil {
		return r.Path
	}
	return r.Path + "[" + strings.Join(children, " ") + "]"
}

var samplePaths = []string{"", "a", "a-b", "a-b/c", "a.txt", "a/x", "a/x/y", "a/z", "b"}

func TestIndexRoundTrip(t *testing.T) {
	x, all := parse(indexOf(samplePaths...)), map[string]Record{}
	if got := outline(x.root, all); got != "[a[a/x[a/x/y] a/z] a-b[a-b/c] a.txt b]" {
		t.Error(got)
	}
	for _, want := range recordsOf(samplePaths...) {
		if all[want.Path] != *want {
			t.Errorf("got %+v, want %+v", all[want.Path], want)
		}
	}
	if x.Salt != [16]byte{1} || !slices.Equal(x.frames, []frameRecord{{Key{2}, [16]byte{3}}}) || parse(indexOf("")) == nil {
		t.Errorf("%+v", x)
	}
}

func TestMalformedIndexes(t *testing.T) {
	for _, paths := range [][]string{{}, {"a"}, {"", ""}, {"", "b", "a"}, {"", "a", "a"}, {"", "a/x"}, {"", "a", "ab/x"}, {"", "a", "a/x/y"}, {"", "/a"}} {
		if parse(indexOf(paths...)) != nil {
			t.Errorf("%q is accepted", paths)
		}
	}
	whole, first := indexOf("", "name"), len(indexOf(""))
	for size := range whole {
		if (parse(whole[:size]) != nil) != (size == first) {
			t.Errorf("the first %d bytes", size)
		}
	}
	for count, want := range map[int]bool{maxFrames: true, maxFrames + 1: false} {
		if got := parse(encode(header{}, make([]frameRecord, count), 1, slices.Values(recordsOf("")))); (got != nil) != want {
			t.Errorf("%d frames", count)
		}
	}
}

// FuzzIndex: what is accepted is one tree, in which each record lies below its parent.
func FuzzIndex(f *testing.F) {
	f.Add(indexOf(samplePaths...))
	var check func(*testing.T, *Record)
	check = func(t *testing.T, r *Record) {
		for child := r.FirstChild; child != nil; child = child.Next {
			if child.Path[:max(0, strings.LastIndexByte(child.Path, '/'))] != r.Path || child.Next != nil && child.Next.Path <= child.Path {
				t.Fatalf("%q below %q", child.Path, r.Path)
			}
			check(t, child)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if x := parse(data); x != nil {
			check(t, x.root)
		}
	})
}

type fixture struct {
	*testing.T
	dir string
}

func newFixture(t *testing.T) fixture { return fixture{t, filepath.Join(t.TempDir(), "cache")} }

func (f fixture) open(secrets ...string) *Session {
	s := Open(usercache.Open(f.dir), "tree", secrets)
	f.Cleanup(s.Close)
	return s
}

func keyOf(frame string) (key Key) {
	copy(key[:], frame)
	return key
}

// commit stands for a build whose payload is those frames.
func commit(s *Session, frames ...string) {
	var keys []Key
	for position, frame := range frames {
		s.Load(position, keyOf(frame))
		s.Keep(position, []byte(frame))
		keys = append(keys, keyOf(frame))
	}
	s.Commit(1, slices.Values(recordsOf("")), keys, Summary{PayloadBytes: int64(len(frames))})
	s.Close()
}

func (f fixture) expectFrames(want ...string) {
	f.Helper()
	s := f.open()
	var got bytes.Buffer
	for position, frame := range want {
		if !s.Load(position, keyOf(frame)) {
			f.Fatalf("%s is gone", frame)
		}
	}
	items, _ := os.ReadDir(f.dir)
	if err := s.Copy(f.Context(), &got, len(want)); err != nil || got.String() != strings.Join(want, "") || len(items) != len(want)+1 {
		f.Errorf("got %q, %v, %d items", got.String(), err, len(items))
	}
}

func TestFramesFollowTheLastBuild(t *testing.T) {
	f := newFixture(t)
	if s := f.open(); s.Root() != nil || s.Load(0, keyOf("one")) || s.Holds(0) {
		t.Error("an empty cache has something")
	}
	commit(f.open(), "one", "two", "table")
	f.expectFrames("one", "two", "table")
	commit(f.open(), "two", "three")
	f.expectFrames("two", "three")
	commit(f.open()) // which compressed nothing
	f.expectFrames("two", "three")

	failed := f.open()
	failed.Load(0, keyOf("two"))
	failed.Keep(0, []byte("two"))
	failed.Keep(1, []byte("refused"))
	held := failed.Read(0)
	failed.Close()
	f.expectFrames("two", "three")
	if _, err := io.ReadAll(held); err == nil || failed.Holds(0) {
		t.Error("a frame is still open")
	}

	s := f.open()
	if summary, ok := s.Summary(keyOf("three")); !ok || summary.PayloadBytes != 2 || s.Root() == nil {
		t.Errorf("%+v, %v", summary, ok)
	}
	if _, ok := s.Summary(keyOf("two")); ok || Open(s.store, "another tree", nil).Root() != nil {
		t.Error("another payload or tree is known")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if !s.Load(0, keyOf("two")) || s.Copy(ctx, io.Discard, 1) == nil {
		t.Error("a cancelled copy goes on")
	}
}

func TestADamagedOrMissingFrameIsNotHeld(t *testing.T) {
	f := newFixture(t)
	commit(f.open(), "one", "two")
	s := f.open()
	s.store.CreateFile(s.frameKey(s.checksums[keyOf("one")]), []byte("One")).Close()
	s.store.Remove(s.frameKey(s.checksums[keyOf("two")]))
	if s.Load(0, keyOf("one")) || s.Load(1, keyOf("two")) || s.Holds(0) || s.Holds(1) {
		t.Error("held")
	}
}

func TestAnotherProgramStartsAfresh(t *testing.T) {
	f := newFixture(t)
	s := f.open()
	s.next.Program[0]++
	commit(s, "one")
	if s = f.open(); s.Root() != nil || s.Load(0, keyOf("one")) {
		t.Error("its index is used")
	}
}

func TestScannedOnlyForTheSameSecrets(t *testing.T) {
	f := newFixture(t)
	if f.open("a").Scanned() {
		t.Error("an empty cache has scanned")
	}
	commit(f.open("a", "b"))
	for secrets, want := range map[string]bool{"a b": true, "b a": true, "": true, "ab": false, "a b c": false, "a": false} {
		if f.open(strings.Fields(secrets)...).Scanned() != want {
			t.Errorf("%q: want %v", secrets, want)
		}
	}
	if newFixture(t).open("a").next.Secrets == f.open("a").next.Secrets {
		t.Error("the hash has no salt")
	}
	if commit(f.open()); f.open("a", "b").Scanned() {
		t.Error("a build without the secrets vouches for them")
	}
}

func TestSameListing(t *testing.T) {
	f := newFixture(t)
	s := f.open()
	s.SameListing(Key{1})
	commit(s)
	if !f.open().SameListing(Key{1}) || f.open().SameListing(Key{2}) {
		t.Error("wrong")
	}
}

func TestLimits(t *testing.T) {
	f := newFixture(t)
	s := f.open()
	s.keptBytes = maxFrameBytes - 3
	if !s.Keep(0, []byte("one")) || s.Keep(1, []byte("2")) {
		t.Error("the limit of bytes")
	}
	s.Commit(1, slices.Values(recordsOf("")), []Key{keyOf("one"), keyOf("2")}, Summary{})
	if f.expectFrames("one"); len(f.open().previous.frames) != 1 {
		t.Error("a frame that was not kept is listed")
	}

	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) //nolint:errcheck // it was set before
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 200, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	if s = f.open(); !s.Load(49, keyOf("one")) || s.Load(50, keyOf("one")) || s.Keep(50, []byte("x")) {
		t.Error("the limit of descriptors")
	}
}

func TestBuilt(t *testing.T) {
	store := usercache.Open(newFixture(t).dir)
	MarkBuilt(store, "a", Checksum{7})
	if checksum, found := Built(store, "a"); !found || checksum != (Checksum{7}) {
		t.Errorf("the mark is %x, %t", checksum, found)
	}
	if _, found := Built(store, "b"); found {
		t.Error("another manifest is marked too")
	}
}

func TestCopyTakesOnlyTheFirstFrames(t *testing.T) {
	s := newFixture(t).open()
	var got strings.Builder
	if held := s.Keep(0, []byte("one")) && s.Keep(1, []byte("two")); !held || s.Copy(t.Context(), &got, 1) != nil || got.String() != "one" {
		t.Errorf("held: %t, got %q", held, got.String())
	}
}
