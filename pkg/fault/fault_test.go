package fault_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestKindAndCodeSurviveWrapping(t *testing.T) {
	var list fault.List
	list.Add(fault.Reject("bad", "cause: %w", io.EOF))
	for _, c := range []struct {
		err  error
		kind fault.Kind
		code string
	}{
		{fmt.Errorf("while reading: %w", list.Err()), fault.Rejected, "bad"},
		{fault.Usage("no"), fault.Misuse, "usage"},
		{fault.Env("disk", "full"), fault.Environment, "disk"},
		{io.EOF, fault.Environment, "io"},
	} {
		if fault.KindOf(c.err) != c.kind || fault.CodeOf(c.err) != c.code {
			t.Errorf("%v: got %d %s", c.err, fault.KindOf(c.err), fault.CodeOf(c.err))
		}
	}
	if !errors.Is(list.Err(), io.EOF) || new(fault.List).Err() != nil || fault.CodeOf(nil) != "" {
		t.Error("a cause was lost, or no fault counts as one")
	}
}

func TestMessagesQuoteWhatATerminalWouldHide(t *testing.T) {
	for path, want := range map[string]string{
		"a b/é": "a b/é:3: bad", "a\nb": `"a\nb":3: bad`, "\xff": `"\xff":3: bad`, "end ": `"end ":3: bad`, "\u202e": `"\u202e":3: bad`, "": "line 3: bad",
	} {
		if got := fault.Reject("c", "bad").AtLine(path, 3).Error(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestListKeepsTheFirstFiftyInAnyOrder(t *testing.T) {
	var list fault.List
	for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(60) {
		list.Add(fault.Reject("c", "bad").AtLine("f", n+1))
	}
	lines := strings.Split(list.Error(), "\n")
	if len(lines) != 51 || lines[0] != "f:1: bad" || lines[49] != "f:50: bad" || lines[50] != "and 10 more" {
		t.Errorf("got %q", lines)
	}
}

func TestAllKeepsAHundredThousandThroughAMerge(t *testing.T) {
	for _, added := range []int{74, 100_000, 100_001} {
		var list, merged fault.List
		for line := added; line > 0; line-- {
			list.Add(fault.Reject("c", "bad").AtLine("f", line))
		}
		merged.Merge(&list)
		all, dropped := merged.All()
		if len(all) != min(added, 100_000) || len(all)+dropped != added || all[0].Line != 1 || all[len(all)-1].Line != added {
			t.Errorf("of %d faults, %d were kept and %d dropped", added, len(all), dropped)
		}
	}
}
