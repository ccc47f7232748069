package retry

import (
	"context"
	"fmt"
	"io"
)

// Range is a part of a download. A negative Length reaches to the end.
type Range struct{ Offset, Length int64 }

// Header returns the Range header that asks for what is left of r after done bytes, or "" if that is the whole download.
// HTTP has no empty range, so it asks for at least one byte.
func (r Range) Header(done int64) string {
	switch from := r.Offset + done; {
	case r.Length >= 0:
		return fmt.Sprintf("bytes=%d-%d", from, max(from, r.Offset+r.Length-1))
	case from > 0:
		return fmt.Sprintf("bytes=%d-", from)
	}
	return ""
}

// Resume returns a reader over a download that outlives its connections: after a transient failure it calls open again
// with the number of bytes delivered so far. Only failures without progress in between count against the retries.
// The first call of open happens at once, so a missing object is reported here.
func (p Policy) Resume(ctx context.Context, open func(offset int64) (io.ReadCloser, error)) (io.ReadCloser, error) {
	r := &resumer{ctx: ctx, open: open, pace: p.Pace()}
	if err := r.connect(); err != nil {
		return nil, err
	}
	return r, nil
}

type resumer struct {
	ctx    context.Context
	open   func(offset int64) (io.ReadCloser, error)
	pace   *Pace
	body   io.ReadCloser
	offset int64
	err    error
}

func (r *resumer) connect() error {
	for {
		body, err := r.open(r.offset)
		if err == nil {
			r.body = body
			return nil
		}
		if err := r.pace.Pause(r.ctx, err); err != nil {
			return err
		}
	}
}

func (r *resumer) Read(p []byte) (int, error) {
	for r.err == nil {
		n, err := r.body.Read(p)
		if n > 0 {
			r.offset += int64(n)
			r.pace.Reset()
		}
		if err == nil || err == io.EOF {
			return n, err
		}
		r.body.Close()
		if r.err = r.pace.Pause(r.ctx, err); r.err == nil {
			r.err = r.connect()
		}
		if n > 0 {
			return n, nil
		}
	}
	return 0, r.err
}

func (r *resumer) Close() error { return r.body.Close() }
