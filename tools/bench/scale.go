package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func init() { topics["scale"] = benchScale }

const (
	wholeChain = `hf-bundle tree | hf-stage put --store store
		hf-stage get --store store "sha256:$(ls store/benchmark-bundles/sha256)" | hf-verify | hf-extract out`
	// asOneFrame re-encodes the bundle of tree the way harbor-hf does: one frame that declares no size.
	asOneFrame = `hf-bundle tree -o framed && mkdir single && zstd -qdc framed/payload.tar.zst | zstd -q -10 >single/payload.tar.zst
		bytes=$(($(wc -c <single/payload.tar.zst))) sum=$(openssl dgst -sha256 -r single/payload.tar.zst | cut -c 1-64)
		sed -E 's/("payload":\{"bytes":)[0-9]+(.*"sha256":")[0-9a-f]+/\1'"$bytes"'\2'"$sum/" framed/bundle.json >single/bundle.json`
)

// benchScale takes the limits of a bundle through the whole chain, once each, beside a smaller input.
// It needs 9 GiB in the work directory.
func benchScale(b *bench) error {
	b.row("input\tchain\ttime per unit, × the row above\tpeak MiB\t")
	var previous timing
	for _, c := range []struct {
		name     string
		write    func(dir string) error
		times    float64 // the size of the row above; 0 if it is of another kind
		boundMiB float64
	}{
		{"200,000 entries", entryTree(200_000), 0, 128},
		{"1,000,000 entries", entryTree(1_000_000), 5, 512},
		{"a file of 1 GiB", sparseFile(1 << 30), 0, 128},
		{"a file of 8 GiB", sparseFile(8 << 30), 8, 128},
	} {
		if _, err := b.shell("rm -rf tree store"); err != nil {
			return err
		}
		if err := c.write(filepath.Join(b.work, "tree")); err != nil {
			return err
		}
		t, err := b.shell(wholeChain, "GOMAXPROCS=2")
		if err != nil {
			return err
		}
		growth := ""
		if c.times > 0 {
			growth = fmt.Sprintf("%.2f", t.over(previous)/c.times)
		}
		b.row("%s\t%.1f s\t%s\t%.0f\t%s", c.name, t.wall.Seconds(), growth, t.peakMiB, verdict(t.peakMiB, c.boundMiB))
		previous = t
		if _, err := b.shell("rm -rf out"); err != nil {
			return err
		}
	}
	if err := sparseFile(1 << 30)(filepath.Join(b.work, "tree")); err != nil {
		return err
	}
	if _, err := b.shell(asOneFrame); err != nil {
		return err
	}
	t, err := b.shell("hf-verify single | hf-extract out", "GOMAXPROCS=2")
	if err == nil {
		b.row("1 GiB in one frame, verify and extract\t%.1f s\t\t%.0f\t%s", t.wall.Seconds(), t.peakMiB, verdict(t.peakMiB, 128))
	}
	return err
}

// entryTree writes folders of 99 files. One file in ten has content, which keeps a million within a tmpfs.
func entryTree(entries int) func(string) error {
	return func(dir string) error {
		for folder := range entries / 100 {
			path := filepath.Join(dir, fmt.Sprintf("task-%06d", folder))
			if err := os.MkdirAll(path, 0o755); err != nil {
				return err
			}
			for file := range 99 {
				var content []byte
				if file%10 == 0 {
					content = fmt.Appendf(nil, "file %d of folder %d\n", file, folder)
				}
				if err := os.WriteFile(filepath.Join(path, fmt.Sprintf("some-input-file-%02d.txt", file)), content, 0o644); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func sparseFile(size int64) func(string) error {
	return func(dir string) error {
		path := filepath.Join(dir, "zeros")
		if err := writeFile(path, nil, 0o644); err != nil {
			return err
		}
		return os.Truncate(path, size)
	}
}
