package store

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// A damaged bundle may be discarded, so a failure of the store must never pass for damage.
func TestOnlyTheStoresOwnFailuresAreRemembered(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	outage := fault.Env("network", "down")
	for name, c := range map[string]struct {
		ctx        context.Context
		err        error
		remembered bool
	}{
		"an outage":          {t.Context(), outage, true},
		"a cancelled read":   {cancelled, outage, false},
		"not a regular file": {t.Context(), fault.Reject(conflictCode, "a FIFO"), false},
	} {
		var w watcher
		_, err := w.open(c.ctx, func() (io.ReadCloser, error) { return nil, c.err })
		blamed := w.blame(t.Context(), fault.Reject("truncated", "it ends early"))
		if !errors.Is(err, c.err) || errors.Is(blamed, c.err) != c.remembered {
			t.Errorf("%s: got %v, and then %v", name, err, blamed)
		}
	}
}
