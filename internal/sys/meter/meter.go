// Package meter counts the bytes that pass through a stream.
package meter

import "io"

// Count is a writer that only counts. It is not safe for concurrent use.
type Count int64

func (c *Count) Write(p []byte) (int, error) {
	*c += Count(len(p))
	return len(p), nil
}

// Func is a writer that only reports the size of each write.
type Func func(n int64)

func (f Func) Write(p []byte) (int, error) {
	f(int64(len(p)))
	return len(p), nil
}

// Reader returns r, with the size of each read reported.
func Reader(r io.Reader, report Func) io.Reader { return io.TeeReader(r, report) }

// Writer returns w, with the size of each whole write reported.
func Writer(w io.Writer, report Func) io.Writer { return io.MultiWriter(w, report) }
