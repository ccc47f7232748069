package delta

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

var ours = []Encoder{frames.Recompressor(false), frames.Recompressor(true)}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// text compresses to about half, and repeats itself as a set of tasks does.
func text(random *rand.Rand, size int) []byte {
	var data []byte
	for len(data) < size {
		data = fmt.Appendf(data, "task-%x/%x: the same long line in each of the files\n", random.Uint64(), random.Uint64())
		data = append(data, make([]byte, random.IntN(3)*40)...)
	}
	return data[:size]
}

// seekable writes a frame for each part, every third as part of a large file.
func seekable(t testing.TB, parts [][]byte) []byte {
	var file bytes.Buffer
	w := frames.NewWriter(&file)
	encoder := w.NewEncoder()
	for i, part := range parts {
		clitest.Must(t, encoder.Encode(t.Context(), i, part, i%3 == 2))
	}
	clitest.Must(t, w.Close())
	return file.Bytes()
}

func diff(t testing.TB, base, target []byte, from int) []byte {
	var patch bytes.Buffer
	clitest.Must(t, Diff(&patch, section(base), section(target), int64(from), func(int64) {}))
	return patch.Bytes()
}

func apply(base, patch []byte, limit int) ([]byte, error) {
	var out bytes.Buffer
	err := Apply(&out, section(base), bytes.NewReader(patch), int64(limit), ours)
	return out.Bytes(), err
}

// edited replaces, inserts or deletes up to 40 bytes.
func edited(random *rand.Rand, data []byte) []byte {
	at := random.IntN(len(data) - 40)
	return slices.Concat(data[:at], text(random, random.IntN(40)), data[at+random.IntN(40):])
}

func TestAPatchIsAsSmallAsTheEditsAndRebuildsTheFile(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		var before [][]byte
		for range 2 + random.IntN(6) {
			before = append(before, text(random, 200<<10+random.IntN(300<<10)))
		}
		after, edits := slices.Clone(before), random.IntN(20)
		for range edits {
			i := random.IntN(len(after))
			after[i] = edited(random, after[i])
		}
		if seed%2 == 1 { // a cut moves
			after[0], after[1] = slices.Concat(after[0], after[1][:50<<10]), after[1][50<<10:]
		}
		for kind, files := range map[string][2][]byte{
			"frames": {seekable(t, before), seekable(t, after)},
			"plain":  {slices.Concat(before...), slices.Concat(after...)},
		} {
			base, target := files[0], files[1]
			patch := diff(t, base, target, 0)
			if got, err := apply(base, patch, len(target)); err != nil || !bytes.Equal(got, target) || len(patch) > 400+100*edits {
				t.Errorf("seed %d, %s: %d edits took %d bytes, and gave %d of %d: %v", seed, kind, edits, len(patch), len(got), len(target), err)
			}
			from := random.IntN(len(target) + 1)
			if got, err := apply(base, diff(t, base, target, from), len(target)-from); err != nil || !bytes.Equal(got, target[from:]) {
				t.Errorf("seed %d, %s, from byte %d: %v", seed, kind, from, err)
			}
		}
	}
}

func TestAnInsertIntoALargeFileShiftsEveryFrameAndCostsLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	old := text(random, 10<<20)
	cut := func(data []byte) []byte { return seekable(t, slices.Collect(slices.Chunk(data, 1<<20))) }
	base, target := cut(old), cut(slices.Concat(old[:1000], text(random, 100), old[1000:]))
	patch := diff(t, base, target, 0)
	if got, err := apply(base, patch, len(target)); err != nil || !bytes.Equal(got, target) || len(patch) > 1000 {
		t.Errorf("%d bytes of patch: %v", len(patch), err)
	}
}

func TestUnrelatedAndEmptyFilesCostAboutTheirSize(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	files := [][]byte{nil, {0}, seekable(t, [][]byte{text(random, 300<<10)}), seekable(t, [][]byte{text(random, 200<<10)}), text(random, 100<<10)}
	for _, base := range files {
		for _, target := range files {
			patch := diff(t, base, target, 0)
			if got, err := apply(base, patch, len(target)); err != nil || !bytes.Equal(got, target) || len(patch) > len(target)+200 {
				t.Errorf("from %d bytes to %d with a patch of %d: %v", len(base), len(target), len(patch), err)
			}
		}
	}
}

func sample(t testing.TB) (base, target, patch []byte) {
	random := rand.New(rand.NewPCG(4, 4))
	one, two := text(random, 4000), text(random, 4000)
	base, target = seekable(t, [][]byte{one, two}), seekable(t, [][]byte{one, edited(random, two), text(random, 50)})
	return base, target, diff(t, base, target, 0)
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	base, target, patch := sample(t)
	for at := range patch {
		if got, err := apply(base, patch[:at], len(target)); !bytes.HasPrefix(target, got) || err == nil && len(got) < len(target) {
			t.Errorf("cut at %d: %d bytes, %v", at, len(got), err)
		}
		flipped := slices.Clone(patch)
		flipped[at] ^= 1 << (at % 8)
		if got, err := apply(base, flipped, len(target)); !errors.Is(err, ErrRefused) && !bytes.Equal(got, target) {
			t.Errorf("a bit flipped in byte %d gave other bytes, and %v", at, err)
		}
	}
	if _, err := apply(base, patch, len(target)-1); !errors.Is(err, ErrRefused) {
		t.Errorf("past the limit: %v", err)
	}
	other := func(plain []byte) ([]byte, error) { return plain, nil }
	if err := Apply(io.Discard, section(base), bytes.NewReader(patch), int64(len(target)), []Encoder{other}); !errors.Is(err, ErrRefused) {
		t.Errorf("with another encoder: %v", err)
	}
}

// FuzzApply feeds the parser operations, below the patch's compression. It may refuse them, but never pass its limit.
func FuzzApply(f *testing.F) {
	base, target, patch := sample(f)
	decoder, _ := zstd.NewReader(nil)
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(patchWindow))
	operations, err := decoder.DecodeAll(patch, nil)
	clitest.Must(f, err)
	f.Add(operations)
	f.Fuzz(func(t *testing.T, operations []byte) {
		if got, err := apply(base, encoder.EncodeAll(operations, nil), len(target)); len(got) > len(target) || err != nil && !errors.Is(err, ErrRefused) {
			t.Errorf("%d bytes, %v", len(got), err)
		}
	})
}

// FuzzDiff holds that a patch between any two files, damaged frames and seek tables included, gives the target.
func FuzzDiff(f *testing.F) {
	base, target, _ := sample(f)
	f.Add(base, target)
	f.Fuzz(func(t *testing.T, base, target []byte) {
		// A frame that our encoders did not write is refused, and the sender then sends the file whole.
		got, err := apply(base, diff(t, base, target, 0), len(target))
		if errors.Is(err, ErrRefused) {
			got, err = apply(nil, diff(t, nil, target, 0), len(target))
		}
		if err != nil || !bytes.Equal(got, target) {
			t.Errorf("%d bytes of %d, %v", len(got), len(target), err)
		}
	})
}
