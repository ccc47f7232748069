package ustar

import (
	"context"
	"errors"
	"io"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// MaxTrailingZeros is more than any tar program pads with, and keeps an endless input from being read for ever.
const MaxTrailingZeros = 64 << 20

// Input is where a tar comes from. It makes every failure to read a [fault.Error],
// so that any other error from a parser above it is known to be the data's.
type Input struct {
	Count int64 // of bytes read

	r         io.Reader
	cancelled func() error
}

// NewInput returns an Input on r that ends with ctx.
func NewInput(ctx context.Context, r io.Reader) *Input { return &Input{r: r, cancelled: ctx.Err} }

func (in *Input) Read(p []byte) (n int, err error) {
	if err = in.cancelled(); err == nil {
		n, err = in.r.Read(p)
		in.Count += int64(n)
	}
	if _, classified := errors.AsType[*fault.Error](err); err != nil && err != io.EOF && !classified { //nolint:errorlint // only a bare EOF is an end
		err = fault.Env("io", "cannot read the input: %w", err)
	}
	return n, err
}

// SkipZeros reads to the end, and demands that all it finds are zeros, atLeast so many.
func (in *Input) SkipZeros(atLeast int64) error {
	start, buffer := in.Count, make([]byte, 32<<10)
	for {
		n, err := in.Read(buffer)
		switch {
		case !IsZero(buffer[:n]):
			return errors.New("data follows its last member")
		case in.Count-start > atLeast+MaxTrailingZeros:
			return errors.New("more than 64 MiB of zeros follow its end")
		case err == io.EOF && in.Count-start < atLeast: //nolint:errorlint // as in Read
			return io.ErrUnexpectedEOF
		case err == io.EOF: //nolint:errorlint // as in Read
			return nil
		case err != nil:
			return err
		}
	}
}
