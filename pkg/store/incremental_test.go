package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// attesting is a store with a checksum of its own which, like a Bucket's, needs the content's bytes.
type attesting struct {
	objects.Store
	plain objects.Store // without hooks
	// answer, if set, replaces the checksum's.
	answer func(key string) (bool, error)
}

func (a attesting) Holds(ctx context.Context, key string, c objects.Content) (bool, error) {
	if a.answer != nil {
		return a.answer(key)
	}
	if c.Data == nil {
		return false, nil
	}
	err := objects.Compare(ctx, a.plain, key, c)
	if errors.Is(err, objects.ErrDiffers) {
		return false, nil
	}
	return err == nil, err
}

// attested returns f with a store that has a checksum, and the names of the objects that it downloads.
func (f fixture) attested(answer func(key string) (bool, error)) (fixture, *[]string) {
	var opened []string
	f.store = store.On(attesting{plain: f.objects, answer: answer, Store: hooked{Store: f.objects, before: func(operation, key string) error {
		if operation == "open" {
			opened = append(opened, path.Base(key))
		}
		return nil
	}}})
	return f, &opened
}

func TestTheStoresChecksumSparesDownloads(t *testing.T) {
	const both = "bundle.json payload.tar.zst"
	wantOpened := func(f fixture, opened *[]string, want string) {
		f.Helper()
		if got := strings.Join(*opened, " "); got != want {
			f.Errorf("downloaded %q, want %q", got, want)
		}
		*opened = nil
	}
	cases(t, map[string]func(fixture, sample){
		"an upload, a dry run and a reuse": func(f fixture, b sample) {
			f, opened := f.attested(nil)
			f.wantPut(b, store.PutOptions{}, store.Uploaded, "", b)
			f.wantPut(b, dryRun, store.Planned, "reuse", b)
			f.wantPut(b, store.PutOptions{}, store.Reused, "", b)
			wantOpened(f, opened, "")
			f.wantPut(b, store.PutOptions{ReadBack: true}, store.Reused, "", b)
			wantOpened(f, opened, both)
		},
		"a repair": func(f fixture, b sample) {
			f.write(b.payloadKey(), b.payload)
			f, opened := f.attested(nil)
			f.wantPut(b, store.PutOptions{}, store.Repaired, "", b)
			wantOpened(f, opened, "")
		},
		"another encoding is verified in full": func(f fixture, b sample) {
			f.plant(b.encoding(f.T, "x"))
			f, opened := f.attested(func(key string) (bool, error) { return key == b.payloadKey(), nil })
			f.wantPut(b, store.PutOptions{}, store.Reused, "", b.encoding(f.T, "x"))
			if !slices.Contains(*opened, "payload.tar.zst") {
				f.Errorf("downloaded only %q", *opened)
			}
		},
		"no checksum means a download": func(f fixture, b sample) {
			f.plant(b)
			f, opened := f.attested(func(string) (bool, error) { return false, nil })
			f.wantPut(b, store.PutOptions{}, store.Reused, "", b)
			wantOpened(f, opened, both)
		},
		"damage is still a conflict": func(f fixture, b sample) {
			f, _ = f.attested(nil)
			corruption(f, b)
		},
		"a failure is no verdict": func(f fixture, b sample) {
			f.plant(b)
			for _, failing := range []string{b.manifestKey(), b.payloadKey()} {
				f, _ := f.attested(func(key string) (bool, error) { return key != failing, map[string]error{failing: errInjected}[key] })
				if _, err := f.put(b, store.PutOptions{}); !errors.Is(err, errInjected) {
					f.Errorf("%s: %v", failing, err)
				}
			}
		},
	})
}

// patching is a store that takes deltas.
type patching struct {
	objects.Store
	send func(objects.Delta) (published bool, err error)
}

func (p patching) SendDelta(_ context.Context, d objects.Delta) (bool, error) { return p.send(d) }

func (f fixture) patched(send func(objects.Delta) (bool, error)) fixture {
	f.store = store.Caching(patching{f.objects, send}, f.TempDir())
	return f
}

func TestDeltas(t *testing.T) {
	cases(t, map[string]func(fixture, sample){
		"the base is the latest upload of about that size": func(f fixture, b sample) {
			var got objects.Delta
			f = f.patched(func(d objects.Delta) (bool, error) { got = d; return false, nil })
			padded := func(seed byte, bytes int) sample {
				s := newSample(f.T, seed)
				return s.encoding(f.T, strings.Repeat("x", bytes-len(s.payload)-8))
			}
			wantBase := func(next, base sample) {
				f.Helper()
				f.wantPut(next, store.PutOptions{}, store.Uploaded, "", next)
				want := [4]string{next.payloadKey(), next.manifestKey()}
				if base.parsed != nil {
					want[2], want[3] = base.payloadKey(), base.manifestKey()
				}
				if [4]string{got.Payload.Key, got.Manifest.Key, got.Payload.Base, got.Manifest.Base} != want || got.Index.Key != "" {
					f.Errorf("the delta is %+v, want the keys %q", got, want)
				}
			}
			large, twice := padded(2, 200_000), padded(3, 2*len(b.payload))
			wantBase(b, sample{})
			wantBase(large, b)
			wantBase(twice, b)
			check(f, errors.Join(f.objects.Delete(f.Context(), twice.manifestKey()), f.objects.Delete(f.Context(), twice.payloadKey())))
			wantBase(twice, b) // never itself
			base := twice
			for seed := range byte(store.MaxRecent - 1) {
				next := newSample(f.T, 10+seed).encoding(f.T, "about half as large")
				wantBase(next, base)
				base = next
			}
			wantBase(padded(4, 200_000), base) // the large one is forgotten
		},
		"a store that publishes is checked": func(f fixture, b sample) {
			publish := func(stored sample) fixture {
				check(f, errors.Join(f.objects.Delete(f.Context(), b.manifestKey()), f.objects.Delete(f.Context(), b.payloadKey())))
				return f.patched(func(objects.Delta) (bool, error) { f.plant(stored); return true, nil })
			}
			publish(b).wantPut(b, store.PutOptions{}, store.Uploaded, "", b)
			publish(b.encoding(f.T, "x")).wantPut(b, store.PutOptions{}, store.Reused, "", b.encoding(f.T, "x"))
			rotten := b
			rotten.payload = flipped(b.payload)
			_, err := publish(rotten).put(b, store.PutOptions{})
			f.wantRejected(err, "store_conflict")
		},
		"a rival is left to the ordinary steps": func(f fixture, b sample) {
			f.patched(func(objects.Delta) (bool, error) {
				f.write(b.payloadKey(), b.payload)
				return false, fmt.Errorf("%w", objects.ErrExists)
			}).wantPut(b, store.PutOptions{}, store.Repaired, "", b)
		},
		"a failure publishes nothing": func(f fixture, b sample) {
			f = f.patched(func(objects.Delta) (bool, error) { return false, errInjected })
			if _, err := f.put(b, store.PutOptions{}); !errors.Is(err, errInjected) {
				f.Errorf("Put: %v", err)
			}
			f.wantGone(b)
			f.write(b.payloadKey(), b.payload) // a repair sends no delta
			f.wantPut(b, store.PutOptions{}, store.Repaired, "", b)
		},
		"a large manifest brings its index": func(f fixture, _ sample) {
			var index objects.Change
			b := tasksSample(f.T)
			_, err := f.patched(func(d objects.Delta) (bool, error) { index = d.Index; return false, nil }).put(b, store.PutOptions{})
			check(f, err)
			check(f, objects.Compare(f.Context(), f.objects, index.Key, index.Content))
		},
	})
}

func TestOnlyAPutTrustsTheChecksumOfABuild(t *testing.T) {
	f, b, cacheDir := inDirectory(t), newSample(t, 1), t.TempDir()
	f.store = store.Caching(f.objects, cacheDir)
	damaged := b
	damaged.payload = flipped(b.payload)
	markBuilt := func(payload []byte) {
		check(t, os.RemoveAll(cacheDir))
		checksum := cache.NewChecksum()
		checksum.Write(payload)
		cache.MarkBuilt(usercache.Open(cacheDir), b.ManifestSHA256, cache.Checksum(checksum.Sum(nil)))
	}

	markBuilt(b.payload)
	_, err := f.put(damaged, store.PutOptions{})
	f.wantRejected(err, "payload_digest")
	f.wantPut(b, store.PutOptions{}, store.Uploaded, "", b)
	f.write(b.payloadKey(), damaged.payload)
	_, err = f.put(b, store.PutOptions{})
	f.wantRejected(err, "store_conflict")

	markBuilt(damaged.payload) // as if a forger had matched the checksum
	f.wantNotServed(b, store.GetOptions{}, "store_conflict")
	f.wantNotServed(b, store.GetOptions{Shallow: true}, "store_conflict")
	_, err = f.put(b, store.PutOptions{ReadBack: true})
	f.wantRejected(err, "store_conflict")
}

// tagging lists objects with the tag that it is told to.
type tagging struct {
	attesting
	tag *string
}

func (s tagging) List(ctx context.Context, folder string) ([]objects.Info, error) {
	found, err := s.attesting.List(ctx, folder)
	for i := range found {
		found[i].Tag = *s.tag
	}
	return found, err
}

func TestALargeManifestIsDownloadedOnceForEachTag(t *testing.T) {
	t.Parallel()
	f, large, small, tag, downloads := inDirectory(t), tasksSample(t), newSample(t, 1), "first", 0
	f.store = store.Caching(tagging{tag: &tag, attesting: attesting{plain: f.objects, Store: hooked{Store: f.objects, before: func(operation, _ string) error {
		if operation == "open" {
			downloads++
		}
		return nil
	}}}}, t.TempDir())
	for _, b := range []sample{large, small} {
		_, err := f.put(b, store.PutOptions{})
		check(t, err)
	}
	for i, step := range []struct {
		b    sample
		tag  string
		want int
	}{{large, "first", 0}, {large, "second", 1}, {large, "second", 0}, {large, "", 1}, {large, "", 1}, {small, "first", 1}, {small, "first", 1}} {
		tag, downloads = step.tag, 0
		if err := f.store.Check(t.Context(), step.b.Lock()); err != nil || downloads != step.want {
			t.Errorf("step %d made %d downloads: %v", i, downloads, err)
		}
	}
	tag = "third"
	f.write(large.manifestKey(), flipped(large.manifest))
	for range 2 {
		f.wantRejected(f.store.Check(t.Context(), large.Lock()), "store_conflict")
	}
}
