// Package objectstest holds the contract of [objects.Store] as tests, which every store runs.
package objectstest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// Backend is a kind of store under test.
type Backend struct {
	// New returns a store of its own that does not exist yet. It is called from parallel tests.
	New func(t *testing.T) objects.Store
	// LastWriterWins says that the store has no conditional write.
	LastWriterWins bool
}

// Run tests the whole contract.
func Run(t *testing.T, b Backend) {
	t.Run("missing store", func(t *testing.T) {
		t.Parallel()
		s := b.New(t)
		clitest.Must(t, s.ProvePrivate(t.Context(), false))
		wantAbsent(t, s, "a/b")
		wantKeys(t, s, "")
	})
	for name, test := range map[string]func(*testing.T, objects.Store){
		"round trip": roundTrip, "ranges": ranges, "never replaces": neverReplaces, "lists": lists, "deletes": deletes, "odd keys": oddKeys,
		"failing content": failingContent, "cancelled": cancelled, "spool": spool, "racing writers": b.racingWriters,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := b.New(t)
			clitest.Must(t, s.ProvePrivate(t.Context(), true))
			test(t, s)
		})
	}
}

// Random returns bytes that do not compress, the same for the same seed.
func Random(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func roundTrip(t *testing.T, s objects.Store) {
	for _, size := range []int{0, 1, 3<<20 + 1} {
		key, data := fmt.Sprint("sizes/", size), Random(1, size)
		var reported atomic.Bool
		c := objects.Bytes(data)
		c.Progress = func(done, total int64) { reported.CompareAndSwap(false, done == c.Size && total == c.Size) }
		clitest.Must(t, s.Put(t.Context(), key, c))
		wantBytes(t, s, key, data)
		info, err := s.Stat(t.Context(), key)
		if err != nil || info.Key != key || info.Size != c.Size || time.Since(info.Modified).Abs() > time.Hour {
			t.Errorf("Stat(%s) = %+v, %v", key, info, err)
		}
		if size > 0 && !reported.Load() {
			t.Errorf("progress never reached %d bytes", size)
		}
		if s.URI(key) != s.URI("")+"/"+key {
			t.Errorf("URI(%s) = %s, in the store %s", key, s.URI(key), s.URI(""))
		}
	}
	wantAbsent(t, s, "sizes")
	clitest.Must(t, s.ProvePrivate(t.Context(), false))
	clitest.Must(t, s.ProvePrivate(t.Context(), true))
	wantKeys(t, s, "", "sizes/0", "sizes/1", "sizes/3145729")
}

func ranges(t *testing.T, s objects.Store) {
	const size = 300_000
	data := Random(4, size)
	clitest.Must(t, s.Put(t.Context(), "key", objects.Bytes(data)))
	for _, c := range []struct{ offset, length, from, to int64 }{
		{0, 1, 0, 1}, {7, 200_000, 7, 200_007}, {7, 0, 7, 7}, {size - 1, objects.ToEnd, size - 1, size},
		{size - 5, 100, size - 5, size}, {size, objects.ToEnd, 0, 0}, {size + 9, 3, 0, 0},
	} {
		r, err := s.OpenRange(t.Context(), "key", c.offset, c.length)
		clitest.Must(t, err)
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, data[c.from:c.to]) {
			t.Errorf("%+v: read %d bytes, %v", c, len(got), err)
		}
		r.Close()
	}
	if _, err := s.OpenRange(t.Context(), "absent", 5, 5); !errors.Is(err, objects.ErrNotFound) {
		t.Errorf("a range of an absent object: %v", err)
	}
}

func neverReplaces(t *testing.T, s objects.Store) {
	first, second := objects.Bytes([]byte("first")), objects.Bytes([]byte("other"))
	clitest.Must(t, objects.Ensure(t.Context(), s, "key", first))
	clitest.Must(t, objects.Ensure(t.Context(), s, "key", first))
	if err := s.Put(t.Context(), "key", second); !errors.Is(err, objects.ErrExists) {
		t.Errorf("a second Put: %v", err)
	}
	if err := objects.Ensure(t.Context(), s, "key", second); !errors.Is(err, objects.ErrDiffers) {
		t.Errorf("Ensure of other bytes: %v", err)
	}
	wantBytes(t, s, "key", []byte("first"))
}

func lists(t *testing.T, s objects.Store) {
	keys := []string{"logs-old/x", "logs/a-b", "logs/a.txt", "logs/a/deep/x", "logs/a0", "logs_old/x", "top"}
	for _, key := range slices.Backward(keys) {
		clitest.Must(t, s.Put(t.Context(), key, objects.Bytes([]byte(key))))
	}
	wantKeys(t, s, "", keys...)
	wantKeys(t, s, "logs", keys[1:5]...)
	wantKeys(t, s, "logs/a", "logs/a/deep/x")
	wantKeys(t, s, "log")
	wantKeys(t, s, "top")
	found, err := s.List(t.Context(), "logs")
	clitest.Must(t, err)
	for _, info := range found {
		if info.Size != int64(len(info.Key)) || time.Since(info.Modified).Abs() > time.Hour {
			t.Errorf("listed as %+v", info)
		}
	}
}

func deletes(t *testing.T, s objects.Store) {
	for _, key := range []string{"a/b/c", "a/d"} {
		clitest.Must(t, s.Put(t.Context(), key, objects.Bytes([]byte("old"))))
	}
	for _, key := range []string{"a/b/c", "a/b/c", "never/there"} {
		clitest.Must(t, s.Delete(t.Context(), key))
	}
	wantAbsent(t, s, "a/b/c")
	wantKeys(t, s, "", "a/d")
	clitest.Must(t, s.Put(t.Context(), "a/b/c", objects.Bytes([]byte("new"))))
	wantBytes(t, s, "a/b/c", []byte("new"))
}

func oddKeys(t *testing.T, s objects.Store) {
	const folder = "a b+c%2F?d#é&="
	clitest.Must(t, s.Put(t.Context(), folder+"/"+folder, objects.Bytes([]byte("x"))))
	wantBytes(t, s, folder+"/"+folder, []byte("x"))
	for _, key := range []string{"", "/a", "a/", "a//b", "../a", "a/../b", "./a", "a\\b", "a\x00", "\xff"} {
		if s.Put(t.Context(), key, objects.Bytes(nil)) == nil {
			t.Errorf("Put took the key %q", key)
		}
	}
	wantKeys(t, s, folder, folder+"/"+folder)
	wantKeys(t, s, "", folder+"/"+folder)
}

// cutReader fails past its bytes.
type cutReader struct{ *bytes.Reader }

func (r cutReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.Reader.ReadAt(p, offset)
	if err != nil {
		err = errors.New("the disk failed")
	}
	return n, err
}

func failingContent(t *testing.T, s objects.Store) {
	data := Random(2, 1<<20)
	half := bytes.NewReader(data[:len(data)/2])
	for _, source := range []io.ReaderAt{half, cutReader{half}} {
		c := objects.Bytes(data)
		c.Data = source
		if s.Put(t.Context(), "key", c) == nil {
			t.Errorf("Put stored half of a %T", source)
		}
		wantAbsent(t, s, "key")
	}
}

func cancelled(t *testing.T, s objects.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Put(ctx, "key", objects.Bytes([]byte("x"))); !errors.Is(err, context.Canceled) {
		t.Errorf("Put: %v", err)
	}
	if _, err := s.List(ctx, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("List: %v", err)
	}
	wantAbsent(t, s, "key")
}

func spool(t *testing.T, s objects.Store) {
	data := Random(3, 100_000)
	temp, err := objects.NewSpool(s)
	clitest.Must(t, err)
	_, err = temp.Write(data)
	clitest.Must(t, err)
	wantKeys(t, s, "")
	c := objects.Bytes(data)
	c.Data = temp
	clitest.Must(t, s.Put(t.Context(), "a/key", c))
	clitest.Must(t, temp.Close())
	wantBytes(t, s, "a/key", data)
}

func (b Backend) racingWriters(t *testing.T, s objects.Store) {
	const writers = 8
	var group sync.WaitGroup
	errs := make([]error, writers)
	for i := range writers {
		group.Go(func() { errs[i] = s.Put(t.Context(), "a/key", objects.Bytes(Random(byte(i), 50_000))) })
	}
	group.Wait()
	stored, err := objects.ReadAll(t.Context(), s, "a/key", 1<<20)
	clitest.Must(t, err)
	whole := false
	for i, err := range errs {
		stays := bytes.Equal(stored, Random(byte(i), 50_000))
		whole = whole || stays
		if !b.LastWriterWins && (stays && err != nil || !stays && !errors.Is(err, objects.ErrExists)) {
			t.Errorf("writer %d: %v, and its bytes stay: %v", i, err, stays)
		}
	}
	if !whole {
		t.Error("the object is no writer's")
	}
}

func wantBytes(t *testing.T, s objects.Store, key string, want []byte) {
	t.Helper()
	if got, err := objects.ReadAll(t.Context(), s, key, int64(len(want))); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: read %d bytes that are not the %d stored: %v", key, len(got), len(want), err)
	}
}

func wantAbsent(t *testing.T, s objects.Store, key string) {
	t.Helper()
	_, statErr := s.Stat(t.Context(), key)
	_, openErr := s.Open(t.Context(), key)
	if !errors.Is(statErr, objects.ErrNotFound) || !errors.Is(openErr, objects.ErrNotFound) {
		t.Errorf("%s should be absent. Stat: %v. Open: %v", key, statErr, openErr)
	}
}

func wantKeys(t *testing.T, s objects.Store, folder string, want ...string) {
	t.Helper()
	found, err := s.List(t.Context(), folder)
	clitest.Must(t, err)
	var got []string
	for _, info := range found {
		got = append(got, info.Key)
	}
	if !slices.Equal(got, want) {
		t.Errorf("List(%q) = %s, want %s", folder, strings.Join(got, " "), strings.Join(want, " "))
	}
}
