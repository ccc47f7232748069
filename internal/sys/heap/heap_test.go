package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func gcPercent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestOnlyTheFirstCollectionIsDelayed(t *testing.T) {
	t.Setenv("GOGC", "")
	usual := gcPercent()
	if DelayFirstCollection(); gcPercent() <= usual {
		t.Fatalf("the percentage is still %d", gcPercent())
	}
	for runtime.GC(); gcPercent() != usual; { // a failure is the test's timeout
		time.Sleep(time.Millisecond)
	}
}
