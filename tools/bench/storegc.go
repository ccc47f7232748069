package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func init() { topics["gc"] = benchGC }

// benchGC deletes every bundle of a directory store that has as many runs, whose locks each scan must list.
func benchGC(b *bench) error {
	b.row("bundles and runs\twall s\tCPU s\t× the first\tgoal")
	var first timing
	for i, count := range []int{400, 4000} {
		if err := fillStore(filepath.Join(b.work, "full"), count); err != nil {
			return err
		}
		gc := fmt.Sprintf(`test "$(hf-stage gc --store store --grace 0 --delete --get action | grep -c deleted)" = %d`, count)
		best, err := b.race("rm -rf store; cp -R full store", []string{gc})
		if err != nil {
			return err
		}
		if i == 0 {
			first = best[0]
			b.row("%d\t%.2f\t%.2f\t\t", count, first.wall.Seconds(), first.cpu.Seconds())
			continue
		}
		ratio := best[0].over(first)
		b.row("%d\t%.2f\t%.2f\t%.1f\t%s", count, best[0].wall.Seconds(), best[0].cpu.Seconds(), ratio, verdict(ratio, 12))
	}
	return nil
}

// fillStore writes count bundles, and count input packages that name other bundles.
func fillStore(dir string, count int) error {
	tree := dir + "-tree"
	for n := range count {
		if err := writeFile(filepath.Join(tree, "file"), []byte(strconv.Itoa(n)), 0o644); err != nil {
			return err
		}
		var stream, manifest, payload bytes.Buffer
		m, err := bundle.Build(context.Background(), tree, &stream, bundle.BuildOptions{})
		if err != nil {
			return err
		}
		r, err := bundle.NewReader(&stream)
		if err == nil {
			err = r.CopyPayload(context.Background(), &payload, bundle.ReadOptions{Shallow: true})
		}
		if err != nil {
			return err
		}
		_, _ = m.WriteTo(&manifest)
		lock := m.Summary.Lock()
		lock.Source.ContentDigest = canonical.DigestPrefix + m.Summary.PayloadSHA256
		folder := filepath.Join(dir, storepath.Bundles, strings.TrimPrefix(m.Summary.ContentDigest, canonical.DigestPrefix))
		input := filepath.Join(dir, storepath.Inputs, "run-"+strconv.Itoa(n), m.Summary.ManifestSHA256)
		for path, data := range map[string][]byte{
			filepath.Join(folder, bundle.ManifestName): manifest.Bytes(), filepath.Join(folder, bundle.PayloadName): payload.Bytes(),
			filepath.Join(input, plan.SourceLockName): lock.Bytes(), filepath.Join(input, plan.RunLockName): []byte("{}"),
			filepath.Join(input, plan.ManifestName): nil, filepath.Join(input, plan.InputManifestName): nil,
		} {
			if err := writeFile(path, data, 0o600); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(tree)
}
