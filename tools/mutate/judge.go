package main

import (
	"cmp"
	"context"
	"fmt"
	"go/token"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

type outcome string

const (
	killed    outcome = "killed"
	hung      outcome = "hung" // counts as killed
	survived  outcome = "survived"
	unreached outcome = "unreached"
)

type mutant struct {
	area     string
	position token.Position
	change   string
	outcome  outcome
	cpu      time.Duration
}

// test is a top-level test, and what it did without a mutant.
type test struct {
	name      string
	cpu, wall time.Duration
	reaches   map[int]bool
}

// judge gives each mutant of the package its outcome.
func (t *target) judge(ctx context.Context, s *sandbox, out io.Writer) error {
	if err := t.compile(ctx, s); err != nil {
		return err
	}
	listing, err := s.run(ctx, t, time.Hour, nil, "-test.list=^(Test|Fuzz|Example)")
	if err != nil {
		return err
	}
	if !listing.passed {
		return fmt.Errorf("the tests do not start:\n%s", listing.output)
	}
	names := strings.Fields(listing.output)
	tests := make([]test, len(names))
	if err := each(ctx, len(tests), func(ctx context.Context, i int) (err error) {
		tests[i], err = t.trace(ctx, s, names[i])
		return err
	}); err != nil {
		return err
	}
	slices.SortFunc(tests, func(a, b test) int { return cmp.Compare(a.cpu, b.cpu) })
	fmt.Fprintf(out, "# %s: %d mutants, %d tests; slowest:", t.dir, len(t.mutants), len(tests))
	for _, test := range slices.Backward(tests[max(0, len(tests)-3):]) {
		fmt.Fprintf(out, " %s %.2fs", test.name, test.cpu.Seconds())
	}
	fmt.Fprintln(out)
	return each(ctx, len(t.mutants), func(ctx context.Context, id int) error { return t.try(ctx, s, id, tests) })
}

// trace runs a test without a mutant.
func (t *target) trace(ctx context.Context, s *sandbox, name string) (test, error) {
	log := t.binary + "." + name
	result, err := s.run(ctx, t, 10*time.Minute, []string{"MUTATE_REACHED=" + log}, "-test.run=^"+name+"$")
	if err != nil {
		return test{}, err
	}
	if !result.passed {
		return test{}, fmt.Errorf("%s fails without a mutant (one that needs a program must skip under -short):\n%s", name, result.output)
	}
	reached, err := os.ReadFile(log)
	traced := test{name, result.cpu, result.wall, map[int]bool{}}
	for number := range strings.FieldsSeq(string(reached)) {
		id, _ := strconv.Atoi(number)
		traced.reaches[id] = true
	}
	return traced, err
}

// try runs the tests that reach a mutant until one fails.
// An endless loop meets a limit on CPU time, which load does not move. So the deadline, for a mutant that blocks, can be generous.
func (t *target) try(ctx context.Context, s *sandbox, id int, tests []test) error {
	m := t.mutants[id]
	m.outcome = unreached
	for _, test := range tests {
		if !test.reaches[id] {
			continue
		}
		env := []string{fmt.Sprint("MUTATE_ACTIVE=", id), fmt.Sprint("MUTATE_CPU_SECONDS=", int(1.9+5*test.cpu.Seconds()))}
		result, err := s.run(ctx, t, 15*time.Second+10*test.wall, env, "-test.run=^"+test.name+"$")
		m.cpu += result.cpu
		switch {
		case err != nil:
			return err
		case result.stopped:
			m.outcome = hung
			return nil
		case !result.passed:
			m.outcome = killed
			return nil
		}
		m.outcome = survived
	}
	return nil
}

func each(ctx context.Context, count int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0) + 2) // a blocked mutant must not leave a core idle
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}
