package bundle_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestBundlesOfHarborHF(t *testing.T) {
	for name, want := range map[string][2]string{
		"tasks": {"sha256:66cc573e3a8c25e9d395adbd2188bd7ff62b699b4704d8a664d9497cb75d99fd", "ac485e3f06b8bc1eb1f415ba195587d836237508bb185748e1d2a4efb6cb272a"},
		"names": {"sha256:05dbceb928e74366731e98457cd2e40ae9534cf99b857841fc34e7669f689e05", "5f8e24c4f21b0275891d28c42337af9b41681af973bdafa9cd5e0b8cd3697810"},
		"sizes": {"sha256:0d557f90322474e12fded5a48eb19c794035e4fa6b09fc1060955832f2d620a9", "55ce7bd39fcd2e7f9231a886f9f7b16e41c8a96eb26c4439c8a47143cd333b64"},
	} {
		r, err := bundle.Open(filepath.Join("testdata", "harbor-hf", name))
		must(t, err)
		var stream bytes.Buffer
		must(t, r.Copy(t.Context(), &stream, bundle.ReadOptions{}))
		must(t, r.Close())
		ours, _ := build(t, extract(t, stream.Bytes()), bundle.BuildOptions{})
		if theirs := r.Manifest.Summary; [2]string{theirs.ContentDigest, theirs.ManifestSHA256} != want ||
			ours.Summary.ContentDigest != want[0] || !slices.Equal(ours.Entries, r.Manifest.Entries) {
			t.Errorf("%s: theirs %+v, ours %+v", name, theirs, ours.Summary)
		}
	}
}

// If this fails after an upgrade of the compressor, every lock made from a directory changes with it.
func TestPayloadIsPinnedAtAnyThreadCount(t *testing.T) {
	slow(t)
	const pinned = "22ed9eefe4150dd51424dae11045711ce54e7219870c329dd21a109bacd5d390"
	tree := manyFrames()
	dir := tree.write(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, threads := range []int{1, 2, 7} {
		runtime.GOMAXPROCS(threads)
		var progress atomic.Int64
		m, stream := build(t, dir, bundle.BuildOptions{Progress: func(done, total int64) {
			if done == total {
				progress.Store(done)
			}
		}})
		if m.Summary.PayloadSHA256 != pinned || progress.Load() != m.Summary.TotalBytes || m.Summary != open(t, stream).Manifest.Summary {
			t.Errorf("%d threads: %+v after %d bytes", threads, m.Summary, progress.Load())
		}
		expectTree(t, extract(t, stream), tree)
	}
}

// framesOf splits a payload by its seek table.
func framesOf(t *testing.T, dir string) (frames []string) {
	_, stream := build(t, dir, bundle.BuildOptions{})
	var out bytes.Buffer
	must(t, open(t, stream).CopyPayload(t.Context(), &out, bundle.ReadOptions{}))
	payload := out.Bytes()
	count := int(binary.LittleEndian.Uint32(payload[len(payload)-9:]))
	for entry := range slices.Chunk(payload[len(payload)-9-8*count:len(payload)-9], 8) {
		size := binary.LittleEndian.Uint32(entry)
		if plain := binary.LittleEndian.Uint32(entry[4:]); plain > 8<<20 {
			t.Errorf("a frame holds %d bytes", plain)
		}
		frames, payload = append(frames, string(payload[:size])), payload[size:]
	}
	return frames
}

func TestEditKeepsDistantFrames(t *testing.T) {
	slow(t)
	t.Parallel()
	tree, filler := files{}, text(1, 48<<10)
	for i := range 1000 {
		tree[fmt.Sprintf("%03d", i)] = fmt.Sprint(i) + filler[:len(filler)-i]
	}
	dir := tree.write(t)
	before := framesOf(t, dir)
	must(t, os.WriteFile(dir+"/200", []byte(text(2, 300<<10)), 0o644))
	after := framesOf(t, dir)
	changed := slices.DeleteFunc(slices.Clone(after), func(frame string) bool { return slices.Contains(before, frame) })
	if len(after) < 10 || len(changed) == 0 || len(changed) > 2 {
		t.Errorf("%d of %d frames changed", len(changed), len(after))
	}
}

func TestFrameNeverPassesItsLimit(t *testing.T) {
	slow(t)
	tree := files{"1": strings.Repeat("a", 2<<20-1024)}
	for i := range 4 { // with these sizes, cuts by path are certain or cannot happen, and the limit decides
		tree[fmt.Sprint(2+i)] = strings.Repeat("b", 4<<20)
	}
	if frames := framesOf(t, tree.write(t)); len(frames) != 4 {
		t.Errorf("%d frames", len(frames))
	}
}

func TestRandomTreesComeBack(t *testing.T) {
	slow(t)
	t.Parallel()
	parts := []string{"a", "a-b", "a.txt", "a0", "a b", "é", "\"", "\\", "\n", "-", "<&>", "\u2028", strings.Repeat("n", 120)}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		tree := files{}
		for range 1 + random.IntN(25) {
			var path string
			for range random.IntN(4) {
				path += parts[random.IntN(len(parts))] + "/"
			}
			path += parts[random.IntN(len(parts))] + []string{".f", ".x*", "/"}[random.IntN(3)]
			if tree[path] = ""; !strings.HasSuffix(path, "/") {
				tree[path] = text(seed, []int{0, 1, 511, 512, 513, 5000}[random.IntN(6)])
			}
		}
		_, stream := build(t, tree.write(t), bundle.BuildOptions{})
		expectTree(t, extract(t, stream), tree)
	}
}

func TestEveryDifferenceChangesTheDigest(t *testing.T) {
	digests := map[string]bool{}
	trees := []files{{"a": "x"}, {"a": "y"}, {"a*": "x"}, {"b": "x"}, {"a": "x", "d/": ""}, {"a": "x", "d": ""}}
	for _, tree := range trees {
		entries, err := bundle.FromDir(tree.write(t), bundle.BuildOptions{}).Entries(t.Context())
		must(t, err)
		digests[bundle.ContentDigest(entries)] = true
	}
	if len(digests) != len(trees) {
		t.Errorf("%d digests for %d trees", len(digests), len(trees))
	}
}

func TestLongestPath(t *testing.T) {
	slow(t)
	if runtime.GOOS != "linux" {
		t.Skip("other systems stop at 1,024 bytes")
	}
	deep := strings.Repeat(strings.Repeat("d", 254)+"/", 16)
	tree := files{deep + strings.Repeat("f", 15): "x"}
	_, stream := build(t, tree.write(t), bundle.BuildOptions{})
	expectTree(t, extract(t, stream), tree)
	past := deep + strings.Repeat("f", 16)
	expectRefusals(t, bundle.FromDir(files{past: ""}.write(t), bundle.BuildOptions{}), past+" limit")

	for i := range 500 { // each takes 5,120 bytes of tar, and is allowed 2,048
		tree[deep+fmt.Sprint(i)] = ""
	}
	expectRefusals(t, bundle.FromDir(tree.write(t), bundle.BuildOptions{}), " limit")
}

func TestSizeLimitsAreRefusedBeforeReading(t *testing.T) {
	dir := files{"a": "", "b": "", "c": "", "d": "", "e": "x"}.write(t)
	options := bundle.BuildOptions{Progress: func(int64, int64) { t.Error("something was read") }}
	must(t, os.Truncate(dir+"/a", 8<<30+1))
	expectRefusals(t, bundle.FromDir(dir, options), "a limit")
	for _, name := range []string{"a", "b", "c", "d"} {
		must(t, os.Truncate(dir+"/"+name, 8<<30))
	}
	expectRefusals(t, bundle.FromDir(dir, options), " limit")
}

func TestWarnings(t *testing.T) {
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	dir := files{"A.txt": "", "a.txt": "", "d/ÉB": "", "d/Éb": "", "Other": "", "model": pointer, "guide": pointer + text(1, 1024)}.write(t)
	if listed, _ := os.ReadDir(dir); len(listed) != 6 {
		t.Skip("this file system ignores case")
	}
	var got []string
	build(t, dir, bundle.BuildOptions{Warn: func(f *fault.Error) { got = append(got, f.Error()) }})
	want := []string{"A.txt: differs only by case from a.txt (and 1 more like it)", "model: is a Git LFS pointer, not the file that it stands for"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestSaveIsWholeOrNothing(t *testing.T) {
	dir, parent := sampleTree.write(t), t.TempDir()
	builder := bundle.FromDir(dir, bundle.BuildOptions{})
	must(t, os.Symlink(dir+"/d", parent+"/link"))
	for _, dest := range []string{dir, dir + "/new/out", parent + "/link/out", parent + "/link/../out"} {
		if _, err := builder.Save(t.Context(), dest); fault.CodeOf(err) != "output_inside" {
			t.Errorf("%s: %v", dest, err)
		}
	}
	must(t, os.Remove(parent+"/link"))
	if _, err := bundle.FromDir(t.TempDir(), bundle.BuildOptions{}).Save(t.Context(), parent+"/out"); fault.CodeOf(err) != "empty_tree" {
		t.Errorf("an empty tree: %v", err)
	}
	expectTree(t, parent, files{})
	saved, err := builder.Save(t.Context(), parent+"/out")
	must(t, err)
	r, err := bundle.Open(parent + "/out")
	must(t, err)
	defer r.Close()
	must(t, r.Verify(t.Context(), bundle.ReadOptions{}))
	if unwritten, err := bundle.Build(t.Context(), dir, nil, bundle.BuildOptions{}); err != nil || unwritten.Summary != saved.Summary || r.Manifest.Summary != saved.Summary {
		t.Errorf("the summaries differ (%v)", err)
	}
}

func TestDiff(t *testing.T) {
	tree := files{"bytes": "1", "gone/x": "", "link": "", "mode": "", "same": "", "type/": "", "zz": ""}
	m, _ := build(t, tree.write(t), bundle.BuildOptions{})
	other := maps.Clone(tree)
	maps.DeleteFunc(other, func(path, _ string) bool { return path != "same" })
	maps.Copy(other, files{"bytes": "2", "mode*": "", "type": "", "new": "", ".git/config": "", "skip": ""})
	dir := other.write(t)
	must(t, os.Symlink("same", dir+"/link"))
	changes, err := bundle.FromDir(dir, bundle.BuildOptions{Exclude: []string{"skip"}}).Diff(t.Context(), m)
	want := "[{.git added} {bytes changed} {gone missing} {gone/x missing} {link changed} {mode changed} {new added} {type changed} {zz missing}]"
	if err != nil || fmt.Sprint(changes) != want {
		t.Errorf("got %v (%v)", changes, err)
	}
}
