package bundle_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// rangedPayload serves a payload as a store would, and counts what is asked of it.
type rangedPayload struct {
	manifest        *bundle.Manifest
	payload         []byte
	requests, bytes atomic.Int64
	open            atomic.Int64
}

func newRangedPayload(t testing.TB, entries []entryJSON, payload []byte) *rangedPayload {
	m, err := bundle.ParseManifest(bytes.NewReader(forgeManifest(entries, payload)))
	must(t, err)
	return &rangedPayload{manifest: m, payload: payload}
}

type closer struct {
	io.Reader
	open *atomic.Int64
}

func (c closer) Close() error { c.open.Add(-1); return nil }

func (p *rangedPayload) ranges(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	if length <= 0 || offset+length > int64(len(p.payload)) {
		panic("a range outside the payload")
	}
	p.requests.Add(1)
	p.bytes.Add(length)
	p.open.Add(1)
	return closer{iotest.HalfReader(bytes.NewReader(p.payload[offset : offset+length])), &p.open}, nil
}

func (p *rangedPayload) reader() *bundle.Reader {
	p.requests.Store(0)
	p.bytes.Store(0)
	return bundle.NewRangeReader(p.manifest, p.ranges)
}

func (p *rangedPayload) file(path string) (string, error) {
	var out strings.Builder
	err := p.reader().CopyFile(context.Background(), &out, path, bundle.ReadOptions{})
	return out.String(), err
}

// withTable compresses a tar into frames of frameSize bytes and a seek table.
func withTable(plain []byte, frameSize int) (payload []byte) {
	var rows []byte
	for chunk := range slices.Chunk(plain, frameSize) {
		frame := compress(chunk, frameSize)
		payload = append(payload, frame...)
		rows = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(rows, uint32(len(frame))), uint32(len(chunk)))
	}
	payload = binary.LittleEndian.AppendUint32(append(payload, 0x5e, 0x2a, 0x4d, 0x18), uint32(len(rows)+9))
	return append(binary.LittleEndian.AppendUint32(append(payload, rows...), uint32(len(rows)/8)), 0, 0xb1, 0xea, 0x92, 0x8f)
}

var partFiles = files{"a": "first", "d/empty": "", "d/long": text(1, 3000), "d/z": "last", "e": text(2, 512)}

func partBundle() ([]entryJSON, []byte) {
	entries, members := []entryJSON{fileEntry("a", "first"), dirEntry("d")}, []member{fileMember("a", "first"), dirMember("d")}
	for _, path := range slices.Sorted(maps.Keys(partFiles))[1:] {
		entries, members = append(entries, fileEntry(path, partFiles[path])), append(members, fileMember(path, partFiles[path]))
	}
	return entries, withTable(tarOf(members...), 1024)
}

func TestSelect(t *testing.T) {
	m, _ := build(t, files{"a/x": "", "a/y/z": "", "a-b": "", "a[1]/x": "", "a1": "", "é": "", "!": ""}.write(t), bundle.BuildOptions{})
	const all = "! a a-b a/x a/y a/y/z a1 a[1] a[1]/x é"
	for _, c := range []struct{ paths, patterns, want string }{
		{"", "", all}, {".", "", all}, {"", "*", all}, {"", ".", all},
		{"a", "", "a a/x a/y a/y/z"}, {"./a/y/ a1", "", "a a/y a/y/z a1"}, {"a/y/z", "a-?", "a a-b a/y a/y/z"},
		{"", "*/x", "a a/x a[1] a[1]/x"}, {"", "**/z", "a a/y a/y/z"}, {"", "/a1 !", "! a1"}, {"", "e\u0301", "é"},
		{"a[1]", "", "a[1] a[1]/x"}, {"", "a[1]", "a1 a[1] a[1]/x"},
		{"a*", "", ""}, {"a x", "", ""}, {"", "x", ""}, {"", "[", ""}, {"", "../a", ""},
	} {
		entries, err := m.Select(bundle.Selection{Paths: strings.Fields(c.paths), Patterns: strings.Fields(c.patterns)})
		var got []string
		for _, e := range entries {
			got = append(got, e.Path)
		}
		if strings.Join(got, " ") != c.want || (c.want == "") != (fault.CodeOf(err) == "not_found") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestAPartIsTheBundleOfItsPaths(t *testing.T) {
	tree := threeKinds()
	tree["é/"+strings.Repeat("n", 120)] = "after a PAX header"
	dir := tree.write(t)
	_, stream := build(t, dir, bundle.BuildOptions{})
	file := filepath.Join(t.TempDir(), "stream")
	must(t, os.WriteFile(file, stream, 0o644))
	for _, only := range [][]string{{"a"}, {"empty"}, {"large", "é"}} {
		want, wantStream := build(t, dir, bundle.BuildOptions{Only: only})
		seekable, err := bundle.Open(file)
		must(t, err)
		defer seekable.Close()
		for _, r := range []*bundle.Reader{seekable, open(t, stream)} {
			var got bytes.Buffer
			readAll := false
			m, err := r.CopyPart(t.Context(), &got, bundle.Selection{Paths: only}, bundle.ReadOptions{Progress: func(int64, int64) { readAll = true }})
			if err != nil || m.Summary != want.Summary || !bytes.Equal(got.Bytes(), wantStream) || readAll == (r == seekable) {
				t.Errorf("%v: another bundle (%v), or read in full: %v", only, err, readAll)
			}
			if _, err := r.CopyPart(t.Context(), &got, bundle.Selection{}, bundle.ReadOptions{}); fault.KindOf(err) != fault.Misuse {
				t.Errorf("a second use: %v", err)
			}
		}
	}
	if _, err := open(t, stream).CopyPart(t.Context(), io.Discard, bundle.Selection{Paths: []string{"x"}}, bundle.ReadOptions{}); fault.CodeOf(err) != "not_found" {
		t.Error(err)
	}
}

func TestOnlyTheNeededFramesAreRead(t *testing.T) {
	entries, payload := partBundle()
	p := newRangedPayload(t, entries, payload)
	for path, frames := range map[string]int64{"a": 1, "d/empty": 0, "d/long": 4, "d/z": 1, "./e": 1} {
		if got, err := p.file(path); err != nil || got != partFiles[filepath.Clean(path)] || p.requests.Load() != 1+frames || p.open.Load() != 0 {
			t.Errorf("%s: %q, %v, %d requests, %d left open", path, got, err, p.requests.Load(), p.open.Load())
		}
	}
	for _, path := range []string{"d", "nothing"} {
		if _, err := p.file(path); fault.CodeOf(err) != "not_found" {
			t.Errorf("%s: %v", path, err)
		}
	}
	var mu sync.Mutex
	got := files{}
	must(t, bundle.ReadPart(p.reader(), t.Context(), func(e bundle.Entry) bool { return e.Path != "d/long" }, func(e bundle.Entry, data []byte) {
		mu.Lock()
		defer mu.Unlock()
		got[e.Path] = string(data)
	}))
	if got["d/long"] = partFiles["d/long"]; !maps.Equal(got, partFiles) || p.requests.Load() != 4 {
		t.Errorf("got %.20q in %d requests", got, p.requests.Load())
	}
	if must(t, p.reader().Verify(t.Context(), bundle.ReadOptions{})); p.requests.Load() != 1 || p.open.Load() != 0 {
		t.Errorf("a full read took %d requests", p.requests.Load())
	}
}

func TestAFrameIsReadOnlyAsFarAsNeeded(t *testing.T) {
	noise := make([]byte, 400<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	tree := files{"a": "first", "b": string(noise), "c": strings.Repeat("c", 1<<20), "d": string(noise[1:]) + "x"}
	var entries []entryJSON
	var members []member
	for _, path := range slices.Sorted(maps.Keys(tree)) {
		entries, members = append(entries, fileEntry(path, tree[path])), append(members, fileMember(path, tree[path]))
	}
	p := newRangedPayload(t, entries, withTable(tarOf(members...), 4<<20))
	if got, err := p.file("a"); err != nil || got != "first" || p.requests.Load() != 2 || p.bytes.Load() > 132<<10 {
		t.Errorf("%v, %d bytes in %d requests", err, p.bytes.Load(), p.requests.Load())
	}
	// This start of the frame is denser than the rest, so the first range falls short.
	if got, err := p.file("b"); err != nil || got != tree["b"] || p.requests.Load() != 3 || p.bytes.Load() > int64(len(p.payload))+2048 || p.open.Load() != 0 {
		t.Errorf("%v, %d bytes in %d requests", err, p.bytes.Load(), p.requests.Load())
	}
}

func TestAPayloadWithoutATableIsReadInFull(t *testing.T) {
	p := newRangedPayload(t, sampleEntries, samplePayload)
	if got, err := p.file("a"); got != "first" || err != nil || p.requests.Load() != 2 {
		t.Errorf("%q, %v, %d requests", got, err, p.requests.Load())
	}
}

// checkPart: whatever the payload is, a part is refused as bad input or is right.
func checkPart(t *testing.T, p *rangedPayload, path string) (right bool) {
	got, err := p.file(path)
	if err == nil && got != partFiles[path] || err != nil && (got != "" || fault.KindOf(err) != fault.Rejected) {
		t.Fatalf("%s: got %.40q, %v", path, got, err)
	}
	return err == nil
}

func TestDamageGivesARefusalOrTheRightFile(t *testing.T) {
	entries, payload := partBundle()
	p := newRangedPayload(t, entries, payload)
	outcomes := map[bool]int{}
	for at := range payload {
		if at < len(payload)-100 && at%23 != 0 { // every byte of the table, and a sample of the frames
			continue
		}
		p.payload = slices.Clone(payload)
		p.payload[at] ^= 1 << (at % 8)
		outcomes[checkPart(t, p, "d/long")]++
	}
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Errorf("right and refused: %v", outcomes)
	}
}

func TestATableThatLiesIsPassedOver(t *testing.T) {
	entries, payload := partBundle()
	rows := payload[len(payload)-9-8*int(payload[len(payload)-9]):]
	binary.LittleEndian.PutUint32(rows[4:], 1024+7) // the sum of the sizes still holds
	binary.LittleEndian.PutUint32(rows[len(rows)-9-4:], binary.LittleEndian.Uint32(rows[len(rows)-9-4:])-7)
	if p := newRangedPayload(t, entries, payload); !checkPart(t, p, "d/long") {
		t.Error("refused")
	}
}

func TestAFailureToReadIsNotBlamedOnTheBundle(t *testing.T) {
	entries, payload := partBundle()
	p := newRangedPayload(t, entries, payload)
	for _, want := range []string{"not_found", "io"} {
		fail := func() (io.ReadCloser, error) {
			if want == "not_found" {
				return nil, fault.Reject(want, "deleted")
			}
			return io.NopCloser(iotest.ErrReader(errors.New("reset"))), nil
		}
		for failing := range int64(2) { // the table, and then the frame
			var calls atomic.Int64
			r := bundle.NewRangeReader(p.manifest, func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
				if calls.Add(1) == failing+1 {
					return fail()
				}
				return p.ranges(ctx, offset, length)
			})
			if err := r.CopyFile(t.Context(), io.Discard, "a", bundle.ReadOptions{}); fault.CodeOf(err) != want {
				t.Errorf("request %d: got %v, want %s", failing, err, want)
			}
		}
		r := bundle.NewRangeReader(p.manifest, func(context.Context, int64, int64) (io.ReadCloser, error) { return fail() })
		if err := r.Verify(t.Context(), bundle.ReadOptions{}); fault.CodeOf(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// FuzzPart puts any frames and any seek table under outer digests that are right.
func FuzzPart(f *testing.F) {
	entries, payload := partBundle()
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if len(payload) > 0 {
			p := newRangedPayload(t, entries, payload)
			checkPart(t, p, "a")
			checkPart(t, p, "d/long")
		}
	})
}
