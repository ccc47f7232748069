// Command bench measures the filters beside their peers, in one run, and prints a table for each topic.
//
//	go run ./tools/bench [-runs N] [-corpora DIR] [-work DIR] [TOPIC...]
//
// `make bench` builds the filters and puts them on PATH first. Each topic is a file of this folder.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"text/tabwriter"
)

// topics is filled by the init function of each topic's file.
var topics = map[string]func(*bench) error{}

// bench is the state of one topic's run.
type bench struct {
	runs    int    // a timing is the best of this many
	corpora string // generated input, kept between runs
	work    string // an empty directory, removed afterwards
	table   *tabwriter.Writer
}

func main() {
	runs := flag.Int("runs", 5, "take the best of `N` runs")
	corpora := flag.String("corpora", filepath.Join(os.TempDir(), "hfpipe-corpora"), "keep the generated input in `DIR`")
	scratch := flag.String("work", memoryDir(), "write output under `DIR`")
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(topics))
	}
	fmt.Printf("%s/%s, %d cores, %s, best of %d\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), *runs)
	for _, name := range names {
		if err := runTopic(name, &bench{runs: *runs, corpora: *corpora}, *scratch); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", name, err)
			os.Exit(1)
		}
	}
}

// memoryDir keeps the disk's speed out of the comparison, where the system allows.
func memoryDir() string {
	if _, err := os.Stat("/dev/shm"); err == nil {
		return "/dev/shm"
	}
	return os.TempDir()
}

func runTopic(name string, b *bench, scratch string) (err error) {
	topic, ok := topics[name]
	if !ok {
		return fmt.Errorf("no such topic; there are %v", slices.Sorted(maps.Keys(topics)))
	}
	if b.work, err = os.MkdirTemp(scratch, "hfpipe-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.work)
	fmt.Printf("\n== %s\n", name)
	b.table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer b.table.Flush()
	return topic(b)
}

// row adds a line to the topic's table. Tabs part its cells.
func (b *bench) row(format string, args ...any) { fmt.Fprintf(b.table, format+"\n", args...) }

// verdict says whether a measured value kept to its upper bound.
func verdict(measured, bound float64) string {
	if measured <= bound {
		return fmt.Sprintf("met (≤ %g)", bound)
	}
	return fmt.Sprintf("MISSED (≤ %g)", bound)
}
