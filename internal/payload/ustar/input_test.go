package ustar

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestZerosAtTheEnd(t *testing.T) {
	const needed = 1024
	for count, want := range map[int64]string{needed - 1: "unexpected EOF", needed: "", needed + MaxTrailingZeros: "", needed + MaxTrailingZeros + 1: "more than 64 MiB"} {
		in := NewInput(t.Context(), io.MultiReader(strings.NewReader("before"), io.LimitReader(zeros{}, count)))
		_, _ = in.Read(make([]byte, len("before")))
		if err := in.SkipZeros(needed); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%d zeros: got %v, want %q", count, err, want)
		}
	}
	if err := NewInput(t.Context(), bytes.NewReader([]byte{0, 1})).SkipZeros(0); err == nil {
		t.Error("data after the end was passed over")
	}
}

func TestAFailureToReadIsTheEnvironments(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for cause, in := range map[error]*Input{
		io.ErrUnexpectedEOF: NewInput(t.Context(), iotest.ErrReader(io.ErrUnexpectedEOF)),
		context.Canceled:    NewInput(cancelled, zeros{}),
	} {
		err := in.SkipZeros(0)
		if failure, ok := errors.AsType[*fault.Error](err); !ok || failure.Kind != fault.Environment || !errors.Is(err, cause) {
			t.Errorf("got %v, want a fault for %v", err, cause)
		}
	}
}
