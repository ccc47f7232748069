package main

import "fmt"

func init() { topics["store"] = benchStore }

// benchStore sets hf-stage on a directory beside stock tools that move the same payload, and hash and decompress it as they do.
func benchStore(b *bench) error {
	const (
		stage    = "hf-stage put --store store "
		check    = "openssl dgst -sha256 < payload.tar.zst & zstd -dc payload.tar.zst | openssl dgst -sha256; wait"
		empty    = "rm -rf store copy"
		populate = stage + "stream.tar"
	)
	b.row("corpus\tcommand\ttime\tCPU\tstock\tratio\tpeak memory")
	for _, name := range []string{"source", "many", "big"} {
		corpus, err := b.corpus(name)
		if err != nil {
			return err
		}
		if _, err := b.shell(`hf-bundle "$CORPUS" > stream.tar; tar -xf stream.tar payload.tar.zst`, "CORPUS="+corpus); err != nil {
			return err
		}
		for _, c := range []struct{ label, reset, ours, stock string }{
			{"put", empty, "cat stream.tar | " + stage, "(cp payload.tar.zst copy; sync copy) & " + check},
			{"get", populate + " | grep -o 'sha256:[0-9a-f]*' > digest", "hf-stage get --store store $(cat digest) | cat", "cat payload.tar.zst | cat & " + check},
		} {
			times, err := b.race(c.reset, []string{c.ours, c.stock})
			if err != nil {
				return fmt.Errorf("%s: %w", c.label, err)
			}
			ours, stock := times[0], times[1]
			b.row("%s\t%s\t%.2f s\t%.2f s\t%.2f s\t%.2f\t%.0f MiB", name, c.label, ours.wall.Seconds(), ours.cpu.Seconds(), stock.wall.Seconds(), ours.over(stock), ours.peakMiB)
		}
	}
	return nil
}
