package store_test

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// cases runs tests of the order of events, for which one kind of store will do.
func cases(t *testing.T, tests map[string]func(fixture, sample)) {
	t.Parallel()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(inDirectory(t), newSample(t, 1))
		})
	}
}

// wantSteps demands the operations that a Put makes.
func (f fixture) wantSteps(b sample, opts store.PutOptions, want string) {
	f.Helper()
	var steps []string
	_, _ = f.hook(func(operation, key string) error {
		if operation != "read" && operation != "stat" {
			key = strings.NewReplacer(b.manifestKey(), " manifest", b.payloadKey(), " payload", b.folder(), "", "true", "+create", "false", "").Replace(key)
			steps = append(steps, operation+key)
		}
		return nil
	}).put(b, opts)
	if got := strings.Join(steps, ", "); got != want {
		f.Errorf("steps: %s\nwant:  %s", got, want)
	}
}

func TestSteps(t *testing.T) {
	cases(t, map[string]func(fixture, sample){
		"upload and reuse": func(f fixture, b sample) {
			f.wantSteps(b, dryRun, "list, prove, list")
			f.wantSteps(b, b.encoding(f.T, "x").locked(), "list")
			f.wantSteps(b, store.PutOptions{}, "list, prove+create, list, put payload, put manifest, open manifest")
			f.wantSteps(b, store.PutOptions{}, "list, open manifest, prove+create, list, open payload")
		},
		"a manifest of another size is not compared with ours": func(f fixture, b sample) {
			f.plant(b.encoding(f.T, strings.Repeat("x", 10*len(b.payload))))
			f.wantSteps(b, store.PutOptions{}, "list, open manifest, prove+create, list, open manifest, open payload")
		},
		"read back": func(f fixture, b sample) {
			f.wantSteps(b, store.PutOptions{ReadBack: true}, "list, prove+create, list, put payload, open payload, put manifest, open manifest")
		},
		"an old foreign payload is not waited for": func(f fixture, b sample) {
			f.write(b.payloadKey(), []byte("foreign"))
			old := time.Now().Add(-2 * time.Minute)
			check(f, os.Chtimes(f.objects.URI(b.payloadKey()), old, old))
			f.wantSteps(b, store.PutOptions{}, "list, prove+create, list, put payload, open payload, list")
		},
		"progress": func(f fixture, b sample) {
			var mu sync.Mutex
			var finished []string
			progress := func(stage string) func(done, total int64) {
				return func(done, total int64) {
					mu.Lock()
					defer mu.Unlock()
					if done == b.PayloadBytes && total == done {
						finished = append(finished, stage)
					}
				}
			}
			f.wantPut(b, store.PutOptions{ReadBack: true, Progress: progress}, store.Uploaded, "", b)
			f.wantPut(b, store.PutOptions{Progress: progress}, store.Reused, "", b)
			check(f, f.store.Get(f.Context(), b.ContentDigest, io.Discard, store.GetOptions{Progress: progress}))
			want := []string{"verifying", "uploading", "checking the stored payload", "verifying", "verifying the stored bundle", "fetching"}
			if got := slices.Compact(finished); !slices.Equal(got, want) {
				f.Errorf("finished stages: %q", got)
			}
		},
	})
}

func TestRivals(t *testing.T) {
	cases(t, map[string]func(fixture, sample){
		"finishes while we verify": func(f fixture, b sample) {
			rival := b.encoding(f.T, "x")
			f.once(2, "list", b.folder(), func() { f.plant(rival) }).wantPut(b, store.PutOptions{}, store.Reused, "", rival)
		},
		"finishes while we wait": func(f fixture, b sample) {
			rival := b.encoding(f.T, "x")
			f.write(b.payloadKey(), rival.payload)
			f.once(4, "list", b.folder(), func() { f.write(b.manifestKey(), rival.manifest) }).wantPut(b, store.PutOptions{}, store.Reused, "", rival)
		},
		"never finishes": func(f fixture, b sample) {
			f.write(b.payloadKey(), []byte("foreign"))
			f.wantSteps(b, store.PutOptions{}, "list, prove+create, list, put payload, open payload"+strings.Repeat(", list", 1+store.RivalPolls))
		},
		"is waited for until we are cancelled": func(f fixture, b sample) {
			f.write(b.payloadKey(), []byte("foreign"))
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			_, err := f.once(3, "list", b.folder(), func() { time.AfterFunc(50*time.Millisecond, cancel) }).store.Put(ctx, b.reader(), store.PutOptions{})
			if !errors.Is(err, context.Canceled) {
				f.Errorf("Put: %v", err)
			}
		},
		"wins against our lock": func(f fixture, b sample) {
			_, err := f.once(1, "put", b.payloadKey(), func() { f.plant(b.encoding(f.T, "x")) }).put(b, b.locked())
			f.wantRejected(err, "lock_mismatch")
		},
		"writes the same manifest first": func(f fixture, b sample) {
			f.once(1, "put", b.manifestKey(), func() { f.write(b.manifestKey(), b.manifest) }).wantPut(b, store.PutOptions{}, store.Uploaded, "", b)
		},
		"replaces both objects": func(f fixture, b sample) {
			rival := b.encoding(f.T, "x")
			f.once(1, "put", b.manifestKey(), func() { f.plant(rival) }).wantPut(b, store.PutOptions{}, store.Reused, "", rival)
		},
		"replaces the payload before our manifest": func(f fixture, b sample) {
			_, err := f.aged(time.Hour).once(1, "stat", b.payloadKey(), func() { f.plant(b.withPayload(f.T, []byte("x"))) }).put(b, store.PutOptions{})
			f.wantRejected(err, "store_conflict")
		},
		"leaves a mismatched pair by its payload": func(f fixture, b sample) {
			ours, rival := b.encoding(f.T, "x"), b.encoding(f.T, "y") // of one size
			_, err := f.once(1, "put", b.manifestKey(), func() { f.write(b.payloadKey(), rival.payload) }).put(ours, store.PutOptions{})
			f.wantRejected(err, "store_conflict")
			f.wantNotServed(b, store.GetOptions{}, "store_conflict")
		},
		"leaves a mismatched pair by its manifest": func(f fixture, b sample) {
			ours, rival := b.encoding(f.T, "x"), b.encoding(f.T, "y")
			_, err := f.once(1, "open", b.manifestKey(), func() { f.write(b.manifestKey(), rival.manifest) }).put(ours, store.PutOptions{})
			f.wantRejected(err, "store_conflict")
			f.wantNotServed(b, store.GetOptions{}, "store_conflict")
		},
		"a collector takes the payload that we repair": func(f fixture, b sample) {
			f.write(b.payloadKey(), b.payload)
			f.once(1, "put", b.manifestKey(), func() { check(f, f.objects.Delete(f.Context(), b.payloadKey())) }).
				wantPut(b, store.PutOptions{}, store.Repaired, "", b)
			f.wantWhole(b)
		},
		"a collector takes the bundle that we would reuse": func(f fixture, b sample) {
			f.plant(b)
			_, err := f.once(2, "list", b.folder(), func() { check(f, f.objects.Delete(f.Context(), b.manifestKey())) }).put(b, store.PutOptions{})
			if fault.KindOf(err) != fault.Environment || fault.CodeOf(err) != "store_changed" {
				f.Errorf("Put: %v", err)
			}
		},
	})
}

var errInjected = errors.New("injected failure")

// failEachStep runs a scenario in a new store for each of its operations in turn, and fails that one.
func failEachStep(t *testing.T, prepare func(fixture), run func(fixture) error, afterwards func(fixture)) {
	for step := 1; ; step++ {
		f := inDirectory(t)
		prepare(f)
		var mu sync.Mutex
		count, failed := 0, ""
		err := run(f.hook(func(operation, key string) error {
			mu.Lock()
			defer mu.Unlock()
			if strings.HasPrefix(key, "bundle-indexes/") { // a hint, whose failure stops nothing
				return nil
			}
			if count++; count != step {
				return nil
			}
			failed = operation + " " + key
			return errInjected
		}))
		if failed == "" {
			check(t, err)
			return
		}
		// A failing store must never pass for a verdict on its bundles.
		if !errors.Is(err, errInjected) || fault.KindOf(err) != fault.Environment {
			t.Errorf("%s failed, and the result is: %v", failed, err)
		}
		afterwards(f)
	}
}

// wantRecovery demands that a manifest implies its bundle, and that another Put succeeds.
func (f fixture) wantRecovery(b sample) {
	f.Helper()
	if _, err := f.objects.Stat(f.Context(), b.manifestKey()); err == nil {
		f.wantWhole(b)
	}
	_, err := f.put(b, b.locked())
	check(f, err)
	f.wantWhole(b)
}

func TestEachStepFails(t *testing.T) {
	t.Parallel()
	b := newSample(t, 1)
	empty := func(fixture) {}
	incomplete := func(f fixture) { f.write(b.payloadKey(), b.payload) }
	complete := func(f fixture) { f.plant(b) }
	recovers := func(f fixture) { f.wantRecovery(b) }
	for _, prepare := range []func(fixture){empty, incomplete, complete} {
		for _, opts := range []store.PutOptions{{ReadBack: true}, dryRun} {
			failEachStep(t, prepare, func(f fixture) error { _, err := f.put(b, opts); return err }, recovers)
		}
	}
	failEachStep(t, complete, func(f fixture) error {
		return f.store.Get(f.Context(), b.ContentDigest, io.Discard, store.GetOptions{})
	}, empty)
	failEachStep(t, complete, func(f fixture) error { _, _, err := f.store.Resolve(f.Context(), b.Lock()); return err }, empty)
	failEachStep(t, complete, func(f fixture) error { _, err := f.store.List(f.Context()); return err }, empty)
}

func TestOddFolders(t *testing.T) {
	cases(t, map[string]func(fixture, sample){
		"a link in an object's place": func(f fixture, b sample) {
			for _, key := range []string{b.manifestKey(), b.payloadKey()} {
				f.plant(b)
				check(f, os.Rename(f.objects.URI(key), f.objects.URI("moved")))
				check(f, os.Symlink(f.objects.URI("moved"), f.objects.URI(key)))
				f.wantNotServed(b, store.GetOptions{}, "store_conflict")
			}
		},
		"a manifest past its limit is not read": func(f fixture, b sample) {
			f.plant(b)
			for size, read := range map[int64]bool{bundle.MaxManifestBytes: true, bundle.MaxManifestBytes + 1: false} {
				check(f, os.Truncate(f.objects.URI(b.manifestKey()), size))
				opened := false
				f.hook(func(operation, _ string) error {
					opened = opened || operation == "open"
					return nil
				}).wantNotServed(b, store.GetOptions{}, "store_conflict")
				if opened != read {
					f.Errorf("a manifest of %d bytes was opened: %v", size, opened)
				}
			}
		},
		"a digest that is a path": func(f fixture, _ sample) {
			if err := f.store.Get(f.Context(), "sha256:../..", io.Discard, store.GetOptions{}); fault.KindOf(err) != fault.Misuse {
				f.Errorf("Get: %v", err)
			}
		},
	})
}
