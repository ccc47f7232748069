package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/pkg/bundle"
)

func manifestOf(t testing.TB, entries []bundle.Entry) *bundle.Manifest {
	var text bytes.Buffer
	summary := bundle.Summary{ContentDigest: bundle.ContentDigest(entries), PayloadBytes: 99, PayloadSHA256: strings.Repeat("ab", 32)}
	_, _ = (&bundle.Manifest{Entries: entries, Summary: summary}).WriteTo(&text)
	m, err := bundle.ParseManifest(&text)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAnIndexRebuildsItsManifest(t *testing.T) {
	t.Parallel()
	var deep []bundle.Entry
	for path := strings.Repeat("d", 255); len(path) <= maxPathBytes; path += "/" + strings.Repeat("d", 255) {
		deep = append(deep, bundle.Entry{Path: path, Dir: true})
	}
	var shortest []bundle.Entry
	for name := 'a'; name <= 'z'; name++ {
		shortest = append(shortest, bundle.Entry{Path: string(name), Dir: true})
	}
	for _, entries := range [][]bundle.Entry{deep, shortest, {{Path: "é\n\"", Executable: true, Bytes: 8 << 30}}} {
		m := manifestOf(t, entries)
		got, err := decodeIndex(bytes.NewReader(encodeIndex(m)), m.Summary.ContentDigest, m.Size())
		if err != nil || got.Summary != m.Summary {
			t.Errorf("%d entries: %v", len(entries), err)
		}
		for _, size := range []int64{m.Size() - 1, m.Size() + 1, 0} {
			if _, err := decodeIndex(bytes.NewReader(encodeIndex(m)), m.Summary.ContentDigest, size); err == nil {
				t.Errorf("it passed for a manifest of %d bytes, not %d", size, m.Size())
			}
		}
	}
}

func TestAnEditChangesLittleOfAnIndex(t *testing.T) {
	t.Parallel()
	entries := make([]bundle.Entry, 20*indexFrameEntries)
	for i := range entries {
		entries[i] = bundle.Entry{Path: fmt.Sprintf("file-%06d", i), Bytes: int64(i), SHA256: [32]byte{byte(i), byte(i >> 8)}}
	}
	before := encodeIndex(manifestOf(t, entries))
	after := encodeIndex(manifestOf(t, slices.Delete(entries, 3, 4)))
	if frames := bytes.Count(before, before[:4]); frames < 8 || frames > 60 || !bytes.HasSuffix(after, before[len(before)/3:]) {
		t.Errorf("an early edit changed the end of an index of %d frames", frames)
	}
}

// FuzzIndex mutates the records, since zstd would refuse most mutations of their compressed form.
func FuzzIndex(f *testing.F) {
	m := manifestOf(f, []bundle.Entry{{Path: "a", Dir: true}, {Path: "a/b", Bytes: 3, SHA256: [32]byte{1}}, {Path: "a/bc", Executable: true}})
	decoder, _ := zstd.NewReader(nil)
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(indexWindowBytes), zstd.WithEncoderConcurrency(1))
	records, _ := decoder.DecodeAll(encodeIndex(m), nil)
	for end := range len(records) + 1 {
		f.Add(records[:end])
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		for _, index := range [][]byte{records, encoder.EncodeAll(records, nil)} {
			if got, err := decodeIndex(bytes.NewReader(index), m.Summary.ContentDigest, m.Size()); err == nil && !slices.Equal(got.Entries, m.Entries) {
				t.Errorf("it gave the entries %v", got.Entries)
			}
		}
	})
}
