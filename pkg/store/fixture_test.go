package store_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// sample is a bundle in memory.
type sample struct {
	bundle.Summary
	parsed            *bundle.Manifest
	manifest, payload []byte
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSample(t *testing.T, seed byte) sample {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "data"), objectstest.Random(seed, 20_000), 0o644))
	return sampleOf(t, dir)
}

func sampleOf(t *testing.T, dir string) sample {
	t.Helper()
	var stream, manifest, payload bytes.Buffer
	m, err := bundle.Build(t.Context(), dir, &stream, bundle.BuildOptions{})
	check(t, err)
	r, err := bundle.NewReader(&stream)
	check(t, err)
	check(t, r.CopyPayload(t.Context(), &payload, bundle.ReadOptions{}))
	_, err = m.WriteTo(&manifest)
	check(t, err)
	return sample{m.Summary, m, manifest.Bytes(), payload.Bytes()}
}

// withPayload returns a bundle whose manifest has the same entries, and declares another payload.
func (b sample) withPayload(t *testing.T, payload []byte) sample {
	t.Helper()
	manifest := strings.NewReplacer(b.PayloadSHA256, canonical.SHA256(payload),
		fmt.Sprintf(`"payload":{"bytes":%d`, len(b.payload)), fmt.Sprintf(`"payload":{"bytes":%d`, len(payload))).Replace(string(b.manifest))
	m, err := bundle.ParseManifest(strings.NewReader(manifest))
	check(t, err)
	return sample{m.Summary, m, []byte(manifest), payload}
}

// encoding returns the same content with a skippable frame of padding in its payload.
func (b sample) encoding(t *testing.T, padding string) sample {
	frame := binary.LittleEndian.AppendUint32([]byte{0x50, 0x2a, 0x4d, 0x18}, uint32(len(padding)))
	return b.withPayload(t, slices.Concat(b.payload, frame, []byte(padding)))
}

func (b sample) reader() *bundle.Reader {
	return bundle.NewPartsReader(b.parsed, bytes.NewReader(b.payload))
}
func (b sample) hex() string         { return strings.TrimPrefix(b.ContentDigest, "sha256:") }
func (b sample) folder() string      { return "benchmark-bundles/sha256/" + b.hex() }
func (b sample) manifestKey() string { return b.folder() + "/bundle.json" }
func (b sample) payloadKey() string  { return b.folder() + "/payload.tar.zst" }
func (b sample) locked() store.PutOptions {
	return store.PutOptions{Lock: new(b.Lock())}
}

func flipped(data []byte) []byte {
	data = slices.Clone(data)
	data[len(data)/2] ^= 1
	return data
}

// fixture is a store of a test's own, which does not exist at first.
type fixture struct {
	*testing.T
	objects objects.Store
	store   *store.Store
	// lastWriterWins says that the store has no conditional write.
	lastWriterWins bool
}

func newFixture(t *testing.T, o objects.Store) fixture {
	return fixture{T: t, objects: o, store: store.On(o)}
}

func inDirectory(t *testing.T) fixture {
	o, err := dirstore.New(filepath.Join(t.TempDir(), "store"))
	check(t, err)
	return newFixture(t, o)
}

// write sets an object, whatever was there.
func (f fixture) write(key string, data []byte) {
	f.Helper()
	check(f, f.objects.ProvePrivate(f.Context(), true))
	check(f, f.objects.Delete(f.Context(), key))
	check(f, f.objects.Put(f.Context(), key, objects.Bytes(data)))
}

func (f fixture) plant(b sample) {
	f.Helper()
	f.write(b.payloadKey(), b.payload)
	f.write(b.manifestKey(), b.manifest)
}

func (f fixture) retain(run string, lock source.Lock) {
	f.Helper()
	f.write("job-inputs/"+run+"/hash/source.lock.json", lock.Bytes())
}

// snapshot returns each key below folder with the hash of its object.
func (f fixture) snapshot(folder string) (lines []string) {
	f.Helper()
	found, err := f.objects.List(f.Context(), folder)
	check(f, err)
	for _, object := range found {
		data, err := objects.ReadAll(f.Context(), f.objects, object.Key, object.Size)
		check(f, err)
		lines = append(lines, object.Key+" "+canonical.SHA256(data))
	}
	return lines
}

// unchangedBy fails if do changes the store.
func (f fixture) unchangedBy(do func()) {
	f.Helper()
	before := f.snapshot("")
	do()
	if after := f.snapshot(""); !slices.Equal(before, after) {
		f.Fatalf("the store changed from %q to %q", before, after)
	}
}

func (f fixture) put(b sample, opts store.PutOptions) (store.Receipt, error) {
	return f.store.Put(f.Context(), b.reader(), opts)
}

// wantPut demands a receipt with that action for the bundle stored.
func (f fixture) wantPut(b sample, opts store.PutOptions, action store.Action, would string, stored sample) {
	f.Helper()
	got, err := f.put(b, opts)
	want := store.Receipt{
		Action: action, Would: would, URI: f.objects.URI(b.folder()), ContentDigest: b.ContentDigest,
		ManifestSHA256: stored.ManifestSHA256, PayloadSHA256: stored.PayloadSHA256, FileCount: 1, TotalBytes: 20_000,
	}
	if err != nil || got != want {
		f.Fatalf("Put = %+v, %v\nwant  %+v", got, err, want)
	}
}

// wantWhole demands that b's folder holds exactly b.
func (f fixture) wantWhole(b sample) {
	f.Helper()
	want := []string{b.manifestKey() + " " + b.ManifestSHA256, b.payloadKey() + " " + b.PayloadSHA256}
	if got := f.snapshot(b.folder()); !slices.Equal(got, want) {
		f.Fatalf("the folder holds %q, want %q", got, want)
	}
}

func (f fixture) wantGone(b sample) {
	f.Helper()
	if got := f.snapshot(b.folder()); got != nil {
		f.Fatalf("the folder holds %q", got)
	}
}

func (f fixture) wantRejected(err error, code string) {
	f.Helper()
	if fault.KindOf(err) != fault.Rejected || fault.CodeOf(err) != code {
		f.Fatalf("got %v (%s), want a rejection with the code %s", err, fault.CodeOf(err), code)
	}
}

// wantNotServed demands that Get fails, and that what it wrote is no stream.
func (f fixture) wantNotServed(b sample, opts store.GetOptions, code string) {
	f.Helper()
	var stream bytes.Buffer
	f.wantRejected(f.store.Get(f.Context(), b.ContentDigest, &stream, opts), code)
	if r, err := bundle.NewReader(&stream); err == nil && r.Verify(f.Context(), bundle.ReadOptions{Shallow: true}) == nil {
		f.Fatal("Get failed, yet completed its stream")
	}
}

// hooked calls before ahead of each operation, which an error replaces. Its objects seem older by age.
type hooked struct {
	objects.Store
	before func(operation, key string) error
	age    time.Duration
}

// hook returns f with a store that passes through before. f.objects does not.
func (f fixture) hook(before func(operation, key string) error) fixture {
	f.store = store.On(hooked{Store: f.objects, before: before})
	return f
}

// once returns f with a store that calls do ahead of the nth such operation.
func (f fixture) once(nth int, operation, key string, do func()) fixture {
	f.Cleanup(func() {
		if nth > 0 {
			f.Errorf("%s %s came %d times too few", operation, key, nth)
		}
	})
	return f.hook(func(o, k string) error {
		if o == operation && k == key {
			if nth--; nth == 0 {
				do()
			}
		}
		return nil
	})
}

func (f fixture) aged(age time.Duration) fixture {
	f.store = store.On(hooked{Store: f.objects, age: age, before: func(string, string) error { return nil }})
	return f
}

func (h hooked) ProvePrivate(ctx context.Context, create bool) error {
	if err := h.before("prove", fmt.Sprint(create)); err != nil {
		return err
	}
	return h.Store.ProvePrivate(ctx, create)
}

func (h hooked) Put(ctx context.Context, key string, c objects.Content) error {
	if err := h.before("put", key); err != nil {
		return err
	}
	return h.Store.Put(ctx, key, c)
}

func (h hooked) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := h.before("open", key); err != nil {
		return nil, err
	}
	r, err := h.Store.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := h.before("read", key); err != nil {
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(io.LimitReader(r, 100), iotest.ErrReader(err)), r}, nil
	}
	return r, nil
}

func (h hooked) Stat(ctx context.Context, key string) (objects.Info, error) {
	if err := h.before("stat", key); err != nil {
		return objects.Info{}, err
	}
	info, err := h.Store.Stat(ctx, key)
	if err == nil { // a tag, as a Bucket has
		data, _ := objects.ReadAll(ctx, h.Store, key, info.Size)
		info.Tag = canonical.SHA256(data)
	}
	return info, err
}

func (h hooked) List(ctx context.Context, folder string) ([]objects.Info, error) {
	if err := h.before("list", folder); err != nil {
		return nil, err
	}
	found, err := h.Store.List(ctx, folder)
	for i := range found {
		if found[i].Modified = found[i].Modified.Add(-h.age); h.age == unknownAge {
			found[i].Modified = time.Time{}
		}
	}
	return found, err
}

const unknownAge = -1

func (h hooked) Delete(ctx context.Context, key string) error {
	if err := h.before("delete", key); err != nil {
		return err
	}
	return h.Store.Delete(ctx, key)
}

func (b sample) stream(t *testing.T) []byte {
	var stream bytes.Buffer
	check(t, b.reader().Copy(t.Context(), &stream, bundle.ReadOptions{}))
	return stream.Bytes()
}
