package frames

import (
	"bytes"
	"context"
)

// Recompressor returns a function that compresses one frame as an [Encoder] does, for a receiver that rebuilds a payload.
// Its result lasts until its next call.
func Recompressor(bulk bool) func(plain []byte) ([]byte, error) {
	var frame bytes.Buffer
	encoder, index := NewWriter(&frame).NewEncoder(), -1
	return func(plain []byte) ([]byte, error) {
		frame.Reset()
		index++
		err := encoder.Encode(context.Background(), index, plain, bulk) // frames in order never wait
		return frame.Bytes(), err
	}
}
