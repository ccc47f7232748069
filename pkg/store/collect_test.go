package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

var deleting = store.CollectOptions{Delete: true}

// verdicts maps a content digest to a finding's action and reason.
type verdicts map[string]string

func (f fixture) collect(opts store.CollectOptions) (verdicts, error) {
	got := verdicts{}
	err := f.store.Collect(f.Context(), opts, func(finding store.Finding) error {
		got[finding.ContentDigest] += string(finding.Action) + " " + finding.Reason
		line, _ := canonical.MarshalLine(finding)
		if finding.Action == store.Deleted {
			records, err := f.objects.List(f.Context(), "deleted-bundles/sha256/"+finding.ContentDigest[len("sha256:"):])
			if err != nil || len(records) == 0 || time.Since(finding.DeletedAt) > time.Hour {
				f.Fatalf("%s has the records %v: %v", line, records, err)
			}
			check(f, objects.Compare(f.Context(), f.objects, records[len(records)-1].Key, objects.Bytes(line)))
		}
		return clitest.Conforms("gc-record", line)
	})
	return got, err
}

func (f fixture) wantCollected(opts store.CollectOptions, want verdicts) {
	f.Helper()
	if got, err := f.collect(opts); err != nil || !maps.Equal(got, want) {
		f.Fatalf("Collect = %v, %v\nwant      %v", got, err, want)
	}
}

func collectsUnreachable(f fixture, b sample) {
	f.wantCollected(deleting, verdicts{})
	ofRun, kept := newSample(f.T, 2), newSample(f.T, 3)
	for _, each := range []sample{b, ofRun, kept} {
		f.plant(each)
	}
	f.retain("run", ofRun.encoding(f.T, "any encoding keeps the content").Lock())
	f.retain("package-run", packageLock)
	f.write("job-inputs/run/hash/manifest.yaml", []byte("no lock"))
	opts := store.CollectOptions{Keep: func() ([]source.Lock, error) { return []source.Lock{kept.Lock()}, nil }}
	f.unchangedBy(func() {
		f.aged(10_000*time.Hour).wantCollected(opts, verdicts{b.ContentDigest: "would_delete unreachable"})
	})
	opts.Delete = true
	f.aged(10_000*time.Hour).wantCollected(opts, verdicts{b.ContentDigest: "deleted unreachable"})
	f.wantGone(b)
	f.wantWhole(ofRun)
	f.wantWhole(kept)
	f.wantPut(b, store.PutOptions{}, store.Uploaded, "", b)
}

func graceProtects(f fixture, b sample) {
	f.plant(b)
	opts := store.CollectOptions{Grace: 24 * time.Hour, Delete: true}
	for _, age := range []time.Duration{0, 23 * time.Hour, unknownAge} {
		f.aged(age).wantCollected(opts, verdicts{b.ContentDigest: "kept grace"})
	}
	f.aged(unknownAge).wantCollected(store.CollectOptions{}, verdicts{b.ContentDigest: "would_delete unreachable"})
	f.aged(25*time.Hour).wantCollected(opts, verdicts{b.ContentDigest: "deleted unreachable"})
}

func unreadableLock(f fixture, b sample) {
	f.plant(b)
	f.unchangedBy(func() {
		if _, err := f.collect(store.CollectOptions{Delete: true, Keep: func() ([]source.Lock, error) { return nil, errInjected }}); !errors.Is(err, errInjected) {
			f.Errorf("Collect: %v", err)
		}
	})
	spoil := func() { f.write("job-inputs/run/hash/source.lock.json", []byte("{")) }
	_, err := f.once(1, "delete", b.manifestKey(), spoil).collect(deleting)
	f.wantRejected(err, "lock_unreadable")
	f.wantWhole(b)
	got, err := f.collect(store.CollectOptions{})
	f.wantRejected(err, "lock_unreadable")
	if len(got) > 0 {
		f.Errorf("it still reported %v", got)
	}
}

// lockAppears at the fresh scan, and at the one that follows the manifest's deletion.
func lockAppears(f fixture, b sample) {
	f.plant(b)
	for scan, checked := range map[int]string{2: "", 3: "bundle_incomplete"} {
		f.once(scan, "list", "job-inputs", func() {
			f.retain("run", b.Lock())
			if code := fault.CodeOf(f.store.Check(f.Context(), b.Lock())); code != checked {
				f.Errorf("Check at scan %d: %q", scan, code)
			}
		}).wantCollected(deleting, verdicts{b.ContentDigest: "kept lock_appeared"})
		f.wantWhole(b)
		check(f, f.objects.Delete(f.Context(), "job-inputs/run/hash/source.lock.json"))
	}
}

func discards(f fixture, whole sample) {
	incomplete, crowded, rotten := newSample(f.T, 2), newSample(f.T, 3), newSample(f.T, 4)
	f.write(incomplete.payloadKey(), incomplete.payload)
	f.plant(crowded)
	f.write(crowded.folder()+"/extra", nil)
	f.write(rotten.manifestKey(), rotten.manifest)
	f.write(rotten.payloadKey(), flipped(rotten.payload))
	f.retain("run", rotten.Lock())
	f.unchangedBy(func() {
		f.wantCollected(deleting, verdicts{incomplete.ContentDigest: "kept not_complete", crowded.ContentDigest: "kept not_complete"})
	})
	f.plant(whole)
	broken := []string{incomplete.ContentDigest, crowded.ContentDigest, rotten.ContentDigest, incomplete.ContentDigest}
	all := func(verdict string) verdicts {
		return verdicts{broken[0]: verdict, broken[1]: verdict, broken[2]: verdict}
	}
	f.unchangedBy(func() {
		f.wantCollected(store.CollectOptions{Discard: broken}, all("would_delete discarded"))
		for digest, code := range map[string]string{whole.ContentDigest: "bundle_whole", newSample(f.T, 5).ContentDigest: "bundle_absent"} {
			_, err := f.collect(store.CollectOptions{Discard: append([]string{digest}, broken...), Delete: true})
			f.wantRejected(err, code)
		}
	})
	f.wantCollected(store.CollectOptions{Discard: broken, Delete: true}, all("deleted discarded"))
	for _, b := range []sample{incomplete, crowded, rotten} {
		f.wantGone(b)
	}
	f.wantWhole(whole)
}

func TestCollectBesideOthers(t *testing.T) {
	cases(t, map[string]func(fixture, sample){
		"a put repairs the bundle": func(f fixture, b sample) {
			f.plant(b)
			f.once(3, "list", "job-inputs", func() { f.wantPut(b, store.PutOptions{}, store.Repaired, "", b) }).
				wantCollected(deleting, verdicts{b.ContentDigest: "kept put_again"})
			f.wantWhole(b)
		},
		"a put repairs it too late": func(f fixture, b sample) {
			f.plant(b)
			f.once(1, "delete", b.payloadKey(), func() { f.wantPut(b, store.PutOptions{}, store.Repaired, "", b) }).
				wantCollected(deleting, verdicts{b.ContentDigest: "deleted unreachable"})
			f.wantGone(b)
		},
		"a put uploads it again": func(f fixture, b sample) {
			f.plant(b)
			f.once(1, "list", b.folder(), func() { f.plant(b) }).wantCollected(deleting, verdicts{b.ContentDigest: "deleted unreachable"})
			f.wantWhole(b)
		},
		"another collector is faster": func(f fixture, b sample) {
			f.plant(b)
			f.once(2, "list", "job-inputs", func() { f.wantCollected(deleting, verdicts{b.ContentDigest: "deleted unreachable"}) }).
				wantCollected(deleting, verdicts{})
		},
		"a run is deleted during the scan": func(f fixture, b sample) {
			const key = "job-inputs/run/hash/source.lock.json"
			f.retain("run", b.Lock())
			f.once(1, "open", key, func() { check(f, f.objects.Delete(f.Context(), key)) }).wantCollected(deleting, verdicts{})
		},
		"an interrupt puts the manifests back": func(f fixture, b sample) {
			other := newSample(f.T, 9)
			f.plant(b)
			f.plant(other)
			defer f.wantWhole(other)
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			if err := f.once(3, "list", "job-inputs", cancel).store.Collect(ctx, deleting, nil); !errors.Is(err, context.Canceled) {
				f.Errorf("Collect: %v", err)
			}
			f.wantWhole(b)
		},
		"a manifest that cannot be put back is named": func(f fixture, b sample) {
			f.plant(b)
			_, err := f.hook(func(operation, key string) error {
				if operation == "put" || key == b.payloadKey() && operation == "delete" {
					return errInjected
				}
				return nil
			}).collect(deleting)
			if fault.CodeOf(err) != "gc_restore_failed" {
				f.Errorf("Collect: %v", err)
			}
		},
	})
}

func TestCollectInBatches(t *testing.T) {
	t.Parallel()
	for bundles, wantScans := range map[int]int{store.BatchBundles: 3, store.BatchBundles + 1: 5} {
		f, want := inDirectory(t), verdicts{}
		for seed := range byte(bundles) {
			b := newSample(t, seed)
			f.plant(b)
			want[b.ContentDigest] = "deleted unreachable"
		}
		f.retain("run", packageLock)
		scans, reads := 0, 0
		f.hook(func(operation, key string) error {
			if key == "job-inputs" {
				scans++
			} else if operation == "open" && key == "job-inputs/run/hash/source.lock.json" {
				reads++
			}
			return nil
		}).wantCollected(deleting, want)
		if left := f.snapshot("benchmark-bundles"); left != nil || scans != wantScans || reads != 1 {
			t.Errorf("%d bundles took %d scans and %d reads of the lock, and left %v", bundles, scans, reads, left)
		}
	}
}

func TestABatchGrowsWithTheScan(t *testing.T) {
	t.Parallel()
	f := inDirectory(t)
	for seed := range byte(store.BatchBundles + 1) {
		f.plant(newSample(t, seed))
	}
	scans := 0
	_, err := f.collect(store.CollectOptions{Delete: true, Keep: func() ([]source.Lock, error) {
		scans++
		return slices.Repeat([]source.Lock{packageLock}, (store.BatchBundles+1)*store.ScannedPerBundle), nil
	}})
	if left := f.snapshot("benchmark-bundles"); err != nil || left != nil || scans != 3 {
		t.Errorf("%d scans left %q: %v", scans, left, err)
	}
}

func TestARunLockKeepsItsAgentsBundle(t *testing.T) {
	t.Parallel()
	f, agent := inDirectory(t), newSample(t, 1)
	f.plant(agent)
	lock, err := json.MarshalIndent(plan.RunLock{Agents: []plan.AgentCode{{Source: agent.Lock().Source}}}, "", "  ")
	check(t, err)
	f.write("job-inputs/run/hash/"+plan.RunLockName, lock)
	f.wantCollected(deleting, verdicts{})
	f.write("job-inputs/run/hash/"+plan.RunLockName, lock[:20])
	_, err = f.collect(deleting)
	f.wantRejected(err, "lock_unreadable")
	f.wantWhole(agent)
}

func TestEachStepOfCollectFails(t *testing.T) {
	t.Parallel()
	garbage, retained, broken := newSample(t, 1), newSample(t, 2), newSample(t, 3)
	prepare := func(f fixture) {
		f.plant(garbage)
		f.plant(retained)
		f.retain("run", retained.Lock())
		f.plant(broken.withPayload(t, garbage.payload))
		f.retain("other-run", broken.Lock())
	}
	for _, opts := range []store.CollectOptions{deleting, {Delete: true, Discard: []string{broken.ContentDigest}}} {
		failEachStep(t, prepare, func(f fixture) error { _, err := f.collect(opts); return err }, func(f fixture) {
			f.wantWhole(retained)
			if f.snapshot(garbage.folder()) != nil {
				f.wantWhole(garbage)
			}
		})
	}
}

func TestAFailedReportStopsCollect(t *testing.T) {
	t.Parallel()
	f := inDirectory(t)
	f.plant(newSample(t, 1))
	f.plant(newSample(t, 2))
	for _, opts := range []store.CollectOptions{{}, deleting} {
		if err := f.store.Collect(t.Context(), opts, func(store.Finding) error { return errInjected }); !errors.Is(err, errInjected) {
			t.Errorf("Collect: %v", err)
		}
	}
	if left, err := f.store.List(t.Context()); err != nil || len(left) != 1 || left[0].State != store.Complete {
		t.Errorf("left: %+v, %v", left, err)
	}
}
