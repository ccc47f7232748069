package tree

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// decompress tells a compressed tar by its first bytes.
func decompress(in *bufio.Reader) (plain io.Reader, err error) {
	start, err := in.Peek(len("BZh91AY&SY"))
	switch {
	case errors.Is(err, io.EOF):
		return in, nil
	case err != nil:
		return nil, err
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		plain, err = gzip.NewReader(in)
	case bytes.HasPrefix(start, []byte("BZh")) && bytes.HasSuffix(start, []byte("1AY&SY")):
		plain = bzip2.NewReader(in)
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		plain, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(frames.MaxWindow))
	default:
		return in, nil
	}
	return decoded{plain}, err
}

// decoded blames the input for an error of the decoder. A failure to read is a fault already.
type decoded struct{ io.Reader }

func (d decoded) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if _, classified := errors.AsType[*fault.Error](err); err != nil && err != io.EOF && !classified { //nolint:errorlint // only a bare EOF is an end
		err = fault.Reject("tar_invalid", "the compressed tar is damaged: %w", err).WithHint("fetch or make it again")
	}
	return n, err
}
