package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

const taskCount, taskBytes = 400, 25_000

func taskName(n int) string { return fmt.Sprintf("task-%03d", n) }

func taskData(n int) []byte { return append(objectstest.Random(byte(n), taskBytes)[n>>8:], byte(n)) }

var sharedTasks struct {
	sync.Once
	sample
}

// tasksSample has several frames, and a manifest that is large enough for an index.
func tasksSample(t *testing.T) sample {
	sharedTasks.Do(func() {
		dir := t.TempDir()
		for n := range taskCount {
			check(t, os.Mkdir(filepath.Join(dir, taskName(n)), 0o755))
			check(t, os.WriteFile(filepath.Join(dir, taskName(n), "data"), taskData(n), os.FileMode(0o644+n%2*0o111)))
		}
		sharedTasks.sample = sampleOf(t, dir)
	})
	return sharedTasks.sample
}

func (b sample) indexKey() string { return "bundle-indexes/sha256/" + b.hex() + ".v1.zst" }

// metered is a remote store: it counts the bytes that are read, and its link breaks once they pass limit.
type metered struct {
	objects.Store
	read  *atomic.Int64
	limit int64
}

func (m metered) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return m.OpenRange(ctx, key, 0, objects.ToEnd)
}

func (m metered) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	r, err := m.Store.OpenRange(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	var link io.Reader = r
	if room := m.limit - m.read.Load(); m.limit > 0 && strings.HasSuffix(key, bundle.PayloadName) {
		link = io.MultiReader(io.LimitReader(r, room), iotest.ErrReader(errInjected))
	}
	return struct {
		io.Reader
		io.Closer
	}{meter.Reader(link, func(n int64) { m.read.Add(n) }), r}, nil
}

func (f fixture) metered(cacheDir string, limit int64) (fixture, *atomic.Int64) {
	read := new(atomic.Int64)
	f.store = store.Caching(metered{f.objects, read, limit}, cacheDir)
	return f, read
}

func (f fixture) file(b sample, task int, opts store.GetOptions) ([]byte, error) {
	var out bytes.Buffer
	err := f.store.GetFile(f.Context(), b.ContentDigest, taskName(task)+"/data", &out, opts)
	return out.Bytes(), err
}

func (f fixture) wantFile(b sample, opts store.GetOptions) {
	const task = 7
	f.Helper()
	if got, err := f.file(b, task, opts); err != nil || !bytes.Equal(got, taskData(task)) {
		f.Errorf("task %d: %d bytes, %v", task, len(got), err)
	}
}

// withTasks runs tests on a store into which tasksSample was put.
func withTasks(t *testing.T, tests map[string]func(fixture, sample)) {
	t.Parallel()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, b := inDirectory(t), tasksSample(t)
			_, err := f.put(b, store.PutOptions{})
			check(t, err)
			test(f, b)
		})
	}
}

func TestPartialReads(t *testing.T) {
	withTasks(t, map[string]func(fixture, sample){
		"a part is a bundle, for a share of the bytes": func(f fixture, b sample) {
			f, read := f.metered("", 0)
			part := bundle.Selection{Patterns: []string{"task-00[23]"}}
			var stream bytes.Buffer
			check(f, f.store.GetPart(f.Context(), b.ContentDigest, part, &stream, store.GetOptions{Lock: new(b.Lock())}))
			r, err := bundle.NewReader(&stream)
			check(f, err)
			check(f, r.Verify(f.Context(), bundle.ReadOptions{}))
			if want, _ := b.parsed.Select(part); len(want) != 4 || !slices.Equal(r.Manifest.Entries, want) || read.Load() > b.PayloadBytes/4 {
				f.Errorf("read %d bytes for %v", read.Load(), r.Manifest.Entries)
			}
		},
		"the entries cost only the index": func(f fixture, b sample) {
			f, read := f.metered("", 0)
			if got, err := f.store.Entries(f.Context(), b.ContentDigest, nil); err != nil || !slices.Equal(got, b.parsed.Entries) || read.Load() > b.parsed.Size()/4 {
				f.Errorf("%d entries in %d bytes: %v", len(got), read.Load(), err)
			}
		},
		"what is not there is no damage": func(f fixture, b sample) {
			_, err := f.file(b, taskCount, store.GetOptions{})
			f.wantRejected(err, "not_found")
			_, err = f.file(b, 1, store.GetOptions{Lock: new(b.encoding(f.T, "x").Lock())})
			f.wantRejected(err, "lock_mismatch")
			_, err = f.store.Entries(f.Context(), newSample(f.T, 1).ContentDigest, nil)
			f.wantRejected(err, "bundle_absent")
		},
		"a broken link is no damage": func(f fixture, b sample) {
			f, _ = f.metered("", 100_000)
			if _, err := f.file(b, 100, store.GetOptions{}); !errors.Is(err, errInjected) || fault.KindOf(err) != fault.Environment {
				f.Errorf("GetFile: %v", err)
			}
		},
		"an index that is absent, damaged or another's is passed over": func(f fixture, b sample) {
			index, err := objects.ReadAll(f.Context(), f.objects, b.indexKey(), 1<<20)
			check(f, err)
			for _, bad := range [][]byte{nil, index[:len(index)/2], flipped(index), b.manifest} {
				f.write(b.indexKey(), bad)
				f.wantFile(b, store.GetOptions{Lock: new(b.Lock())})
			}
			check(f, f.objects.Delete(f.Context(), b.indexKey()))
			f.wantFile(b, store.GetOptions{})
		},
		"an index of another encoding of that size is passed over": func(f fixture, b sample) {
			old, now := b.encoding(f.T, "x"), b.encoding(f.T, "y") // neither ends in a seek table, so all is read
			f.wantCollected(deleting, verdicts{b.ContentDigest: "deleted unreachable"})
			_, err := f.put(old, store.PutOptions{})
			check(f, err)
			f.plant(now)
			f.wantFile(b, store.GetOptions{})
			f.wantFile(b, store.GetOptions{Lock: new(now.Lock())})
		},
		"damage gives a refusal or the right file": func(f fixture, b sample) {
			random, refused := rand.New(rand.NewPCG(1, 2)), 0
			for round := range 12 {
				task, payload := random.IntN(taskCount), slices.Clone(b.payload)
				near := []int{bytes.Index(payload, taskData(task)[:32]) + 5, len(payload) - 1 - random.IntN(40), random.IntN(len(payload))}[round%3]
				payload[near] ^= 1 << random.IntN(8)
				check(f, os.WriteFile(f.objects.URI(b.payloadKey()), payload, 0o600))
				if got, err := f.file(b, task, store.GetOptions{}); err == nil && !bytes.Equal(got, taskData(task)) || err != nil && len(got) > 0 {
					f.Errorf("with byte %d damaged, task %d has %d bytes: %v", near, task, len(got), err)
				} else if err != nil {
					f.wantRejected(err, "store_conflict")
					refused++
				}
			}
			if refused < 4 {
				f.Errorf("only %d reads were refused", refused)
			}
		},
		"gc takes the index with its bundle": func(f fixture, b sample) {
			orphan, foreign := newSample(f.T, 1).indexKey(), "bundle-indexes/sha256/"+b.hex()+".v2"
			f.write(orphan, nil)
			f.write(foreign, nil)
			f.retain("run", b.Lock())
			f.unchangedBy(func() { f.wantCollected(store.CollectOptions{}, verdicts{}) })
			for _, want := range []struct {
				verdicts
				left int
			}{{verdicts{}, 2}, {verdicts{b.ContentDigest: "deleted unreachable"}, 1}} {
				f.wantCollected(deleting, want.verdicts)
				if left := f.snapshot("bundle-indexes"); len(left) != want.left || !strings.HasPrefix(left[want.left-1], foreign) {
					f.Errorf("left: %q", left)
				}
				check(f, f.objects.Delete(f.Context(), "job-inputs/run/hash/source.lock.json"))
			}
		},
		"a discard takes it too": func(f fixture, b sample) {
			f.write(b.folder()+"/extra", nil)
			f.wantCollected(store.CollectOptions{Delete: true, Discard: []string{b.ContentDigest}}, verdicts{b.ContentDigest: "deleted discarded"})
			if left := f.snapshot("bundle-indexes"); left != nil {
				f.Errorf("left: %q", left)
			}
		},
	})
}

func TestADownloadContinuesInAnotherProcess(t *testing.T) {
	cut := func(f fixture, b sample) (cache string, kept []string) {
		cache = f.TempDir()
		first, _ := f.metered(cache, b.PayloadBytes*8/10)
		if err := first.store.Get(f.Context(), b.ContentDigest, io.Discard, store.GetOptions{}); !errors.Is(err, errInjected) {
			f.Fatalf("Get: %v", err)
		}
		kept, _ = filepath.Glob(cache + "/*")
		return cache, kept
	}
	wantGot := func(f fixture, b sample, cache string, atMost int64) {
		f.Helper()
		second, read := f.metered(cache, 0)
		var stream bytes.Buffer
		check(f, second.store.Get(f.Context(), b.ContentDigest, &stream, store.GetOptions{}))
		if left, _ := filepath.Glob(cache + "/*"); !bytes.Equal(stream.Bytes(), b.stream(f.T)) || read.Load() > atMost || left != nil {
			f.Errorf("%d bytes were read, and the cache still has %q", read.Load(), left)
		}
	}
	withTasks(t, map[string]func(fixture, sample){
		"from where it was cut": func(f fixture, b sample) {
			cache, _ := cut(f, b)
			wantGot(f, b, cache, b.PayloadBytes/4)
		},
		"a damaged start is not blamed on the store": func(f fixture, b sample) {
			cache, kept := cut(f, b)
			data, err := os.ReadFile(kept[0])
			check(f, errors.Join(err, os.WriteFile(kept[0], flipped(data), 0o600)))
			second, _ := f.metered(cache, 0)
			if err := second.store.Get(f.Context(), b.ContentDigest, io.Discard, store.GetOptions{}); fault.CodeOf(err) != "download_damaged" || fault.KindOf(err) != fault.Environment {
				f.Errorf("Get: %v", err)
			}
			wantGot(f, b, cache, 2*b.PayloadBytes)
		},
		"a damaged store is": func(f fixture, b sample) {
			f.write(b.payloadKey(), flipped(b.payload))
			f, _ = f.metered(f.TempDir(), 0)
			f.wantNotServed(b, store.GetOptions{}, "store_conflict")
		},
		"a directory store keeps nothing": func(f fixture, b sample) {
			cache := f.TempDir()
			err := store.Caching(f.objects, cache).Get(f.Context(), b.ContentDigest, &fullDisk{room: len(b.payload) / 2}, store.GetOptions{})
			if kept, _ := filepath.Glob(cache + "/*"); !errors.Is(err, errInjected) || kept != nil {
				f.Errorf("kept %q after %v", kept, err)
			}
		},
	})
}

type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, errInjected
	}
	return len(p), nil
}

func TestAPrefixOfADigest(t *testing.T) {
	t.Parallel()
	f := inDirectory(t)
	digest := func(start string) string { return "sha256:" + start + strings.Repeat("0", 64-len(start)) }
	for _, start := range []string{"abcd1", "abcd2", "1234"} {
		f.write("benchmark-bundles/sha256/"+digest(start)[7:]+"/payload.tar.zst", nil)
	}
	for prefix, want := range map[string]string{
		"1234": digest("1234"), "sha256:abcd2": digest("abcd2"), digest("ffff"): digest("ffff"), digest("ffff")[7:]: digest("ffff"),
		"abcd": "digest_ambiguous", "abce": "bundle_absent", "123": "usage", "ABCD1": "usage", digest("1234") + "0": "usage",
	} {
		if got, err := f.store.Expand(f.Context(), prefix); got+fault.CodeOf(err) != want {
			t.Errorf("%s: %q, %v", prefix, got, err)
		}
	}
	failEachStep(t, func(fixture) {}, func(f fixture) error {
		if _, err := f.store.Expand(f.Context(), "1234"); fault.CodeOf(err) != "bundle_absent" {
			return err
		}
		return nil
	}, func(fixture) {})
}
