package main

import (
	"os"
	"path/filepath"
)

func init() { topics["chain"] = benchChain }

// The peers. "Bare" is tar and zstd alone. "Stock" adds OpenSSL's SHA-256 of each file and of the archive, concurrently where it can.
const (
	barePack    = `tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -C "$SRC" -c . | zstd -q -3 -T0`
	bareUnpack  = `mkdir out && zstd -qdc peer.zst | tar -x -C out`
	hashOfFiles = `find . -type f -print0 | xargs -0 -P2 openssl dgst -sha256`
	hashOfPeer  = `openssl dgst -sha256 peer.zst`
)

var chainJobs = []struct {
	name, ours, stock, bare string
	besideBare              map[string]float64 // the goal for each corpus
}{
	{"bundle", `hf-bundle "$SRC" --no-cache >out`, `(cd "$SRC" && ` + hashOfFiles + `) & ` + barePack + ` | tee out | openssl dgst -sha256; wait $!`, barePack + ` >out`, map[string]float64{"source": 1, "many": 1, "big": 1}},
	{"verify", `hf-verify -t ours`, hashOfPeer + ` & zstd -qdc peer.zst | openssl dgst -sha256; wait $!`, `zstd -qt peer.zst`, nil},
	{"extract", `hf-verify --shallow ours | hf-extract out`, hashOfPeer + ` && ` + bareUnpack + ` && cd out && ` + hashOfFiles, bareUnpack, map[string]float64{"source": 1, "many": 1, "big": 1.2}},
}

func benchChain(b *bench) error {
	b.row("corpus\tjob\tours\tstock\tbare\t× stock\t\t× bare\t\tpeak MiB\t")
	for _, name := range []string{"source", "many", "big"} {
		dir, err := b.corpus(name)
		if err != nil {
			return err
		}
		if err := b.comparePayloads(name, "SRC="+dir); err != nil {
			return err
		}
		if err := b.fillCache(name, "SRC="+dir); err != nil {
			return err
		}
		for _, job := range chainJobs {
			best, err := b.race("rm -rf out", []string{job.ours, job.stock, job.bare}, "SRC="+dir)
			if err != nil {
				return err
			}
			ours, stock, bare := best[0], best[1], best[2]
			besideBare := ""
			if goal, ok := job.besideBare[name]; ok {
				besideBare = verdict(ours.over(bare), goal)
			}
			b.row("%s\t%s\t%.2f s\t%.2f s\t%.2f s\t%.2f\t%s\t%.2f\t%s\t%.0f\t%s", name, job.name,
				ours.wall.Seconds(), stock.wall.Seconds(), bare.wall.Seconds(),
				ours.over(stock), verdict(ours.over(stock), 0.8), ours.over(bare), besideBare, ours.peakMiB, verdict(ours.peakMiB, 128))
		}
	}
	return nil
}

// fillCache shows what the first build pays for the cache.
func (b *bench) fillCache(name, env string) error {
	best, err := b.race("rm -rf out cache", []string{`HFPIPE_CACHE=cache hf-bundle "$SRC" >out`, `hf-bundle "$SRC" --no-cache >out`}, env)
	if err != nil {
		return err
	}
	ours, ratio := best[0], best[0].over(best[1])
	b.row("%s\tbundle, filling the cache\t%.2f s\t\t\t%.2f × --no-cache\t%s\t\t\t%.0f\t%s", name, ours.wall.Seconds(), ratio, verdict(ratio, 1.1), ours.peakMiB, verdict(ours.peakMiB, 128))
	return nil
}

// comparePayloads also leaves the two archives that the other jobs read.
func (b *bench) comparePayloads(name, env string) error {
	if _, err := b.shell(`rm -rf ours; hf-bundle "$SRC" --no-cache -o ours; `+barePack+` >peer.zst`, env); err != nil {
		return err
	}
	var megabytes [2]float64
	for i, file := range []string{"ours/payload.tar.zst", "peer.zst"} {
		info, err := os.Stat(filepath.Join(b.work, file))
		if err != nil {
			return err
		}
		megabytes[i] = float64(info.Size()) / 1e6
	}
	ratio := megabytes[0] / megabytes[1]
	b.row("%s\tsize\t%.1f MB\t\t%.1f MB\t\t\t%.3f\t%s\t\t", name, megabytes[0], megabytes[1], ratio, verdict(ratio, 1.05))
	return nil
}
