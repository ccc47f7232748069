package launcher

import (
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func TestRunIDLength(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for length, code := range map[int]string{100: "run_unknown", 101: "usage"} {
		_, err := f.Find(t.Context(), strings.Repeat("a", length), f.store.URI(""))
		f.fails(err, code)
	}
}

func lines(requests []plan.Job) (data []byte) {
	for _, request := range requests {
		line, _ := canonical.MarshalLine(request)
		data = append(data, line...)
	}
	return data
}

func TestRequestsThatAreCutAnywhereStartNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	whole := lines(f.Requests)
	for cut := range len(whole) - 1 {
		var err error
		if f.Requests, err = runstore.ParseRequests(whole[:cut]); err == nil {
			_, err = f.submit()
		}
		f.fails(err, "request_invalid")
	}
}

func FuzzParseRecord(f *testing.F) {
	seed := newFixture(f)
	seed.started()
	stored, err := objects.ReadAll(f.Context(), seed.store, runstore.Key("run"), 1<<20)
	seed.must(err)
	seed.must(clitest.Conforms("launch-record", stored))
	f.Add(stored)
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := runstore.Parse(data)
		if err != nil {
			return
		}
		written, _ := canonical.MarshalLine(record)
		again, err := runstore.Parse(written)
		if err == nil {
			err = record.Admits(again)
		}
		if err != nil {
			t.Fatalf("it does not write back the same: %v", err)
		}
		if histories := assign(record.Requests, []launch.Job{{ID: "j", Labels: record.Requests[0].Attempt(1).Labels}}); histories[0].job().ID != "j" {
			t.Fatal("its first Job would not be found again")
		}
	})
}
