package spool

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestTriesAreDurableSoonAndInFewFiles(t *testing.T) {
	t.Parallel()
	out, parent := output.New(t.TempDir(), nil, func(f *fault.Error) { t.Error(f) }), t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		const trials = 1800 // one a second, on the test's own clock
		saved, longest := 0, time.Duration(0)
		s := &Spool{Out: out, Place: layout.Job{RunID: "r"}, Attempt: 1, Parents: []string{parent}, Saved: func(tries []layout.Try) {
			saved, longest = saved+len(tries), max(longest, time.Since(tries[0].FinishedAt))
		}}
		clitest.Must(t, s.Start(t.Context()))
		for i := range trials {
			clitest.Must(t, s.Add(&layout.Try{TrialID: fmt.Sprint(i), Outcome: layout.Outcome{FinishedAt: time.Now()}}, ""))
			time.Sleep(time.Second)
		}
		clitest.Must(t, s.Close())
		files, err := out.List(s.Place.BatchesDir())
		if clitest.Must(t, err); saved != trials || longest > 20*time.Second || len(files) > 270 {
			t.Errorf("%d tries are in %d files, and one waited for %s", saved, len(files), longest)
		}
	})
}
