package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var corpusWriters = map[string]func(dir string) error{"source": writeSource, "many": writeMany, "big": writeBig, "dataset": writeDataset}

// corpus returns the directory of "source", "many", "big" or "dataset", and generates it the first time.
func (b *bench) corpus(name string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(b.corpora, name))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "bench: generating %s\n", dir)
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := corpusWriters[name](partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, mode)
}

// writeSource copies the Go toolchain's tree, without the files that a bundle refuses.
func writeSource(dir string) error {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return err
	}
	goroot := os.DirFS(strings.TrimSpace(string(out)))
	return fs.WalkDir(goroot, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !norm.NFC.IsNormalString(path) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		data, err := fs.ReadFile(goroot, path)
		if err != nil || bytes.Contains(data, []byte("PRIVATE KEY-----")) {
			return err
		}
		return writeFile(filepath.Join(dir, path), data, info.Mode().Perm()|0o200)
	})
}

// prose returns size bytes of made-up words whose frequencies follow Zipf's law.
func prose(random *rand.Rand, size int) []byte {
	const letters = "etaoinshrdlucmfwyp"
	words := make([][]byte, 20_000)
	cumulative := make([]float64, len(words))
	total := 0.0
	for rank := range words {
		for range 2 + random.IntN(8) {
			words[rank] = append(words[rank], letters[random.IntN(len(letters))])
		}
		total += 1 / float64(rank+1)
		cumulative[rank] = total
	}
	text := make([]byte, 0, size+16)
	for len(text) < size {
		rank, _ := slices.BinarySearch(cumulative, random.Float64()*total)
		text = append(append(text, words[rank]...), ' ')
	}
	return text[:size]
}

// writeMany writes 10,000 folders shaped like tasks: 120,001 entries of 100 to 3,000 bytes.
func writeMany(dir string) error {
	random := rand.New(rand.NewPCG(1, 1))
	text := prose(random, 16<<20)
	modes := []struct {
		name string
		mode fs.FileMode
	}{
		{"task.toml", 0o644}, {"instruction.md", 0o644}, {"environment/Dockerfile", 0o644}, {"environment/data.txt", 0o644},
		{"tests/test.sh", 0o755}, {"tests/test_state.py", 0o644}, {"solution/solve.sh", 0o755}, {"solution/notes.md", 0o644},
	}
	for task := range 10_000 {
		for _, file := range modes {
			data := text[random.IntN(len(text)-4096):][:100+random.IntN(2901)]
			if file.name == "task.toml" { // Harbor skips a task whose file does not parse
				data = fmt.Appendf(nil, "[metadata]\nnotes = %q\n", data)
			}
			if err := writeFile(filepath.Join(dir, "tasks", fmt.Sprintf("task-%05d", task), file.name), data, file.mode); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeDataset writes 3,566 tasks with about the entries, bytes and redundancy of a large public dataset:
// 47,800 entries and a payload of 39 MB.
func writeDataset(dir string) error {
	random := rand.New(rand.NewPCG(3, 3))
	text := prose(random, 96<<20)
	own := func(size int) []byte { return text[random.IntN(len(text)-2*size):][:size/2+random.IntN(size)] }
	for task := range 3566 {
		files := map[string][]byte{
			"task.toml":              fmt.Appendf(nil, "[metadata]\nnotes = %q\n", own(300)),
			"instruction.md":         own(2500),
			"environment/Dockerfile": text[:700],
			"environment/setup.sh":   text[1000:3000],
			"tests/test.sh":          text[3000:5000],
			"tests/parse.py":         text[5000:8000],
			"tests/test_state.py":    own(8000),
			"tests/config.json":      own(16000),
			"solution/solve.sh":      own(3000),
		}
		if task%5 < 2 {
			files["solution/notes.md"] = own(1000)
		}
		for name, data := range files {
			if err := writeFile(filepath.Join(dir, "tasks", fmt.Sprintf("task-%05d", task), name), data, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeBig writes 1.1 GB in three files: text, records, and bytes that do not compress.
func writeBig(dir string) error {
	const block, blocks = 48 << 20, 7
	random := rand.New(rand.NewPCG(2, 2))
	var records []byte
	for row := 0; len(records) < block; row++ {
		records = fmt.Appendf(records, "%d,%.6f,%s\n", row, random.Float64(), []string{"pass", "fail", "error"}[random.IntN(3)])
	}
	noise := make([]byte, block*blocks)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(noise)
	if err := writeFile(filepath.Join(dir, "weights.bin"), noise, 0o644); err != nil {
		return err
	}
	if err := writeFile(filepath.Join(dir, "records.csv"), bytes.Repeat(records[:block], blocks), 0o644); err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, "corpus.txt"), bytes.Repeat(prose(random, block), blocks), 0o644)
}
