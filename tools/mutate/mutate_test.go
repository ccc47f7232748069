package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSurvivorsAreNamedAndFailTheirArea(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	err := run(t.Context(), "testdata/shop", []area{{"tested", []string{"tested.go"}}, {"gaps", []string{"gaps.go"}}}, &out)
	if err == nil || !strings.HasPrefix(err.Error(), "below 90%: gaps;") {
		t.Errorf("got %v", err)
	}
	lines := strings.Split(out.String(), "\n")
	for i, want := range []string{
		"# .: 24 mutants, 3 tests",
		"gaps.go:3:47: survived: total > 50 (was >=)",
		"gaps.go:5:40: unreached: total * 5 (was /)",
		"tested.go:31:10: hung: n&1 == 0 (was !=)",
		"area mutants killed hung survived unreached score",
		"tested 21 20 1 0 0 100.0%",
		"gaps 3 1 0 1 1 33.3%",
	} {
		if i >= len(lines) || !strings.HasPrefix(strings.Join(strings.Fields(lines[i]), " "), want) {
			t.Fatalf("want %q in line %d of:\n%s", want, i+1, &out)
		}
	}
}

func TestWhatWouldPassForAKillIsAnError(t *testing.T) {
	t.Parallel()
	for want, body := range map[string]string{
		"TestNext fails without a mutant": `t.Fatal(os.Args)`,
		"changed its copy of next.go":     `if next(1) != 2 { os.Remove("next.go") }`,
	} {
		root := t.TempDir()
		for name, text := range map[string]string{
			"go.mod":       "module next\ngo 1.26.0",
			"next.go":      "package next\nfunc next(n int) int { return n + 1 }",
			"next_test.go": `package next; import ("os"; "testing"); func TestNext(t *testing.T) {` + body + "}",
		} {
			if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if err := run(t.Context(), root, []area{{"all", []string{"*.go"}}}, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := os.Stat(filepath.Join(root, "next.go")); err != nil {
			t.Errorf("a mutant harmed the checkout: %v", err)
		}
	}
}

func TestRequiredScore(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		killed, total int
		passes        bool
	}{{9, 10, true}, {8999, 10_000, false}, {0, 0, false}} {
		mutants := make([]*mutant, c.total)
		for i := range mutants {
			mutants[i] = &mutant{area: "a", outcome: survived}
			if i < c.killed {
				mutants[i].outcome = killed
			}
		}
		if err := report(io.Discard, []area{{name: "a"}}, mutants); (err == nil) != c.passes {
			t.Errorf("%d of %d: %v", c.killed, c.total, err)
		}
	}
}

func TestAnAreaHasTheSameFilesAloneAsAmongTheOthers(t *testing.T) {
	t.Parallel()
	filesOf := func(name string, among []area) (files []string) {
		targets, _ := findTargets("../..", among)
		for _, target := range targets {
			for file, owner := range target.areaOf {
				if owner == name {
					files = append(files, target.dir+"/"+file)
				}
			}
		}
		return slices.Sorted(slices.Values(files))
	}
	for _, a := range areas {
		if alone, among := filesOf(a.name, []area{a}), filesOf(a.name, areas); !slices.Equal(alone, among) {
			t.Errorf("%s has %q alone, and %q among the others", a.name, alone, among)
		}
	}
	if files := filesOf("extraction", areas); !slices.Contains(files, "pkg/bundle/reader.go") || slices.Contains(files, "pkg/bundle/diff.go") {
		t.Errorf("extraction has %q", files)
	}
}

func TestAreasNameFilesThatExist(t *testing.T) {
	t.Parallel()
	if _, err := findTargets("../..", areas); err != nil {
		t.Error(err)
	}
	if _, err := findTargets("../..", []area{{"a", []string{"pkg/renamed.go"}}}); err == nil {
		t.Error("a missing file is passed over")
	}
	if chosen, err := choose([]string{"gate"}); err != nil || len(chosen) != 1 || chosen[0].name != "gate" {
		t.Errorf("chose %v, %v", chosen, err)
	}
	if _, err := choose([]string{"gates"}); err == nil {
		t.Error("an unknown area is passed over")
	}
}
