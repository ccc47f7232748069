package layout

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestSchemas(t *testing.T) {
	t.Parallel()
	clitest.Schema(t, "heartbeat", "The heartbeat of a Job", Heartbeat{})
	clitest.Schema(t, "completion", "The completion marker of a Job", Completion{})
	clitest.Schema(t, "trial-try", "The record of one try of a trial", Try{})
	clitest.Schema(t, "batch", "The record of an archive of tries", Batch{})
}

func TestLayout(t *testing.T) {
	t.Parallel()
	controller, wave := Job{RunID: "r"}, Job{RunID: "r", Wave: "wave-1"}
	for want, got := range map[string]string{
		"runs/r/controller/attempt-1/heartbeat.json":          controller.Heartbeat(1),
		"runs/r/wave-1/attempt-2/complete.json":               wave.Completion(2),
		"runs/r/load-only/controller/attempt-1/complete.json": Job{RunID: "r", LoadOnly: true}.Completion(1),
		"runs/r/wave-1/attempt-1/calls/c":                     wave.Call(1, "c"),
		"runs/r/controller/results/e/summary.json":            controller.Summary("e"),
		"runs/r/controller/trials/t.3.json":                   controller.Try("t", 3),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestHeartbeatGoesStale(t *testing.T) {
	t.Parallel()
	h := Heartbeat{Time: time.Unix(1000, 0), StaleAfterSeconds: 90}
	if h.Stale(time.Unix(1090, 0)) || !h.Stale(time.Unix(1090, 1)) {
		t.Error("it must be stale just past 90 seconds")
	}
}

const marker = `{"schema_version":"hfpipe/completion/v1","run_id":"r","attempt":1,"status":"succeeded","trials":{"planned":3,"completed":1,"failed":1},"later":1}`

func TestOnlyAWholeMarkerCounts(t *testing.T) {
	t.Parallel()
	if c, err := ParseCompletion([]byte(marker)); err != nil || !c.OK() || c.Trials.Pending() != 1 {
		t.Errorf("got %+v, %v", c, err)
	}
	for cut := range len(marker) {
		if c, err := ParseCompletion([]byte(marker[:cut])); fault.CodeOf(err) != "bad_record" || c.OK() {
			t.Fatalf("the first %d bytes: %+v, %v", cut, c, err)
		}
	}
	if _, err := ParseHeartbeat([]byte(marker)); fault.CodeOf(err) != "unknown_schema" {
		t.Errorf("a marker as a heartbeat: %v", err)
	}
}

func TestTheLargestMarkerCanBeRead(t *testing.T) {
	t.Parallel()
	job := Job{RunID: strings.Repeat("r", 100), Wave: "wave-" + strings.Repeat("0", 24)}
	data, err := json.Marshal(Completion{
		Summaries: slices.Repeat([]string{job.Summary("execution-" + strings.Repeat("0", 24))}, manifest.MaxCombinations),
		Problems:  slices.Repeat([]Problem{{Message: strings.Repeat("\x01", 2000)}}, 50),
	})
	if err != nil || len(data) > MaxRecordBytes {
		t.Errorf("it has %d bytes: %v", len(data), err)
	}
}

// FuzzTry checks that an accepted record writes back as itself.
func FuzzTry(f *testing.F) {
	f.Add([]byte(`{"schema_version":"hfpipe/try/v1","try":2,"problem":{"code":"c"},"dir":"d"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		try, err := ParseTry(data)
		if err != nil {
			return
		}
		written, _ := json.Marshal(try)
		if again, err := ParseTry(written); err != nil || !reflect.DeepEqual(try, again) {
			t.Errorf("%+v became %+v, %v", try, again, err)
		}
	})
}
