package chain

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// harborHF bundles each tree of the working directory, and extracts our bundles of it, with the Python tool that defined the format.
const harborHF = `
from pathlib import Path
from harbor_hf.benchmark_bundle import build_benchmark_bundle, extract_benchmark_bundle

for case in Path.cwd().glob("case-*"):
    build_benchmark_bundle(case / "tree", case / "theirs")
    extract_benchmark_bundle(case / "ours", case / "read-by-them")
    extract_benchmark_bundle(case / "part", case / "part-read-by-them")
`

// writeRandomTree mixes the names, modes and sizes at which two writers could disagree.
func writeRandomTree(s sandbox, random *rand.Rand, root string) {
	names := []string{
		"a", "a-b", "a.txt", "a0", "A1", "é", "資料", "😀", "<&>", "q\"uote", "tab\t", " space ", "\u2028", "\x7f", "-", "*",
		strings.Repeat("n", 99), strings.Repeat("n", 100), strings.Repeat("n", 101), strings.Repeat("é", 120), "x" + strings.Repeat("\u0301", 31),
	}
	sizes := []int{0, 0, 1, 511, 512, 513, 70_000}
	s.write(root+"/selected/file", []byte(root))
	dirs := []string{root, root + "/selected"}
	for range 40 {
		path := dirs[random.IntN(len(dirs))] + "/" + names[random.IntN(len(names))]
		if _, err := os.Lstat(filepath.Join(s.dir, path)); err == nil || len(path) > 600 {
			continue
		}
		if random.IntN(3) == 0 {
			s.must(os.Mkdir(filepath.Join(s.dir, path), 0o700))
			dirs = append(dirs, path)
			continue
		}
		size := sizes[random.IntN(len(sizes))]
		if random.IntN(60) == 0 {
			size = 4<<20 + random.IntN(2)
		}
		s.write(path, []byte(strings.Repeat(fmt.Sprintf("%16x", random.Uint64()), size/16+1)[:size]))
		s.must(os.Chmod(filepath.Join(s.dir, path), []os.FileMode{0o600, 0o644, 0o700, 0o654, 0o645}[random.IntN(5)]))
	}
}

func TestHarborHFAgreesOnRandomTrees(t *testing.T) {
	python := os.Getenv("HFPIPE_TEST_HARBOR_HF_PYTHON")
	if python == "" {
		clitest.Skip(t, "HFPIPE_TEST_HARBOR_HF_PYTHON names no Python that has harbor-hf")
	}
	s := newSandbox(t)
	for seed := range uint64(12) {
		writeRandomTree(s, rand.New(rand.NewPCG(seed, 20)), fmt.Sprintf("case-%d/tree", seed))
	}
	s.write("peer.py", []byte(harborHF))
	s.sh(`set -e; for c in case-*; do (cd $c; hf-bundle tree -o ours; mkdir part; hf-verify ours --only selected | tar -x -C part); done`)
	s.sh(fmt.Sprintf("%q peer.py", python))
	s.sh(`set -ex; for c in case-*; do (
		cd $c
		hf-extract read-by-us --from theirs --digest "$(hf-verify ours --emit digest)"
		hf-verify ours --against read-by-us
		hf-verify ours --against read-by-them
		hf-verify part --against part-read-by-them
		hf-verify theirs --only selected | hf-verify --emit manifest | cmp - part/bundle.json
	); done`)
}
