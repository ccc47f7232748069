// Mutate is the mutation gate, `make mutate`: it changes one operator at a time and demands that a test notices.
//
//	go run ./tools/mutate [AREA...]
//
// It prints each mutant that survived or hung, and a table by area, and exits with 1 if an area kills less than 90% of its mutants.
// Only one package's tests count, in process and under -short. A mutant that no test reaches survives.
// A package is compiled once, with all its mutants behind a switch; so declared constants are not mutated.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

const requiredPercent = 90

// area is a set of files that must reach the required score by itself.
// A pattern that starts with ! gives files back. So a new file is in, unless it is named.
type area struct {
	name     string
	patterns []string
}

var areas = []area{
	{"canonical", []string{"pkg/canonical/*.go"}},
	{"manifest", []string{"pkg/bundle/manifest*.go", "internal/payload/rules/*.go"}},
	{"extraction", []string{
		"pkg/bundle/*.go", "!pkg/bundle/manifest*.go", "!pkg/bundle/build*.go", "!pkg/bundle/diff.go",
		"internal/payload/unpack/*.go", "internal/payload/ustar/*.go", "internal/sys/stagedir/*.go", "internal/payload/frames/seek.go",
	}},
	{"publication", []string{"pkg/store/*.go", "!pkg/store/collect.go", "!pkg/store/delete.go", "!pkg/store/reach.go", "!pkg/store/sweep.go"}},
	{"locks", []string{"pkg/source/*.go"}},
	{"planning", []string{"pkg/plan/*.go", "!pkg/plan/reuse.go"}},
	{"reuse", []string{"pkg/plan/reuse.go"}},
	{"outcome", []string{"internal/harbor/outcome.go"}},
	{"cache", []string{
		"internal/payload/cache/*.go", "internal/sys/usercache/*.go", "internal/payload/tree/known.go", "internal/payload/pack/reuse.go",
	}},
	{"gate", []string{"internal/eval/gate/*.go"}},
}

// testedIn names the package whose tests count, where that is not the mutated one.
var testedIn = map[string]string{"internal/payload/unpack": "pkg/bundle", "internal/payload/pack": "pkg/bundle"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	chosen, err := choose(os.Args[1:])
	if err == nil {
		err = run(ctx, ".", chosen, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func choose(names []string) ([]area, error) {
	var known []string
	for _, a := range areas {
		known = append(known, a.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no area %q; the areas are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(areas), func(a area) bool { return len(names) > 0 && !slices.Contains(names, a.name) }), nil
}

// run judges the areas of the module at root.
func run(ctx context.Context, root string, areas []area, out io.Writer) error {
	targets, err := findTargets(root, areas)
	if err != nil {
		return err
	}
	s, err := newSandbox(root)
	if err != nil {
		return err
	}
	defer s.remove()
	var mutants []*mutant
	for _, t := range targets {
		if err := t.judge(ctx, s, out); err != nil {
			return fmt.Errorf("%s: %w", t.dir, err)
		}
		for _, m := range t.mutants {
			if m.outcome != killed {
				fmt.Fprintf(out, "%s: %s: %s\n", m.position, m.outcome, m.change)
			}
		}
		mutants = append(mutants, t.mutants...)
	}
	if err := s.checkCopy(); err != nil {
		return err
	}
	return report(out, areas, mutants)
}

func report(out io.Writer, areas []area, mutants []*mutant) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "area\tmutants\t%s\t%s\t%s\t%s\tscore\tCPU\n", killed, hung, survived, unreached)
	var failed []string
	for _, a := range areas {
		total, count, cpu := 0, map[outcome]int{}, time.Duration(0)
		for _, m := range mutants {
			if m.area == a.name {
				total++
				count[m.outcome]++
				cpu += m.cpu
			}
		}
		permille := 1000 * (count[killed] + count[hung]) / max(total, 1)
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%.1f%%\t%.1fs\n",
			a.name, total, count[killed], count[hung], count[survived], count[unreached], float64(permille)/10, cpu.Seconds())
		if permille < 10*requiredPercent {
			failed = append(failed, a.name)
		}
	}
	table.Flush()
	if len(failed) > 0 {
		return fmt.Errorf("below %d%%: %s; add a test for each survivor, or remove the code it lies in", requiredPercent, strings.Join(failed, ", "))
	}
	return nil
}
