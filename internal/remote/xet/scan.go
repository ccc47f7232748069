package xet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	scanBlockBytes = 1 << 20
	scanHashers    = 3
)

// Scan reads a file of exactly size bytes, and returns its chunks. Blocks are cut in order and hashed concurrently.
func Scan(ctx context.Context, r io.ReaderAt, size int64) ([]Chunk, error) {
	var group errgroup.Group
	group.SetLimit(scanHashers)
	defer group.Wait() //nolint:errcheck // hashing cannot fail
	var blocks []*[]Chunk
	spare := make(chan []byte, scanHashers+1)
	for offset := int64(0); offset < size; {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		var block []byte
		select {
		case block = <-spare:
		default:
			block = make([]byte, min(size, scanBlockBytes))
		}
		rest := block[:min(size-offset, int64(len(block)))]
		if err := readAt(r, rest, offset); err != nil {
			return nil, err
		}
		var pieces [][]byte
		for last := offset+int64(len(rest)) == size; len(rest) >= MaxChunkBytes || last && len(rest) > 0; {
			n := cut(rest)
			pieces, rest, offset = append(pieces, rest[:n]), rest[n:], offset+int64(n)
		}
		hashed := new([]Chunk)
		blocks = append(blocks, hashed)
		group.Go(func() error {
			*hashed = HashChunks(pieces)
			spare <- block
			return nil
		})
	}
	_ = group.Wait()
	var chunks []Chunk
	for _, hashed := range blocks {
		chunks = append(chunks, *hashed...)
	}
	return slices.Clip(chunks), nil
}

// readAt fills p.
func readAt(r io.ReaderAt, p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	if n == len(p) {
		return nil
	} else if errors.Is(err, io.EOF) {
		return fmt.Errorf("the content ends early, after %d bytes", offset+int64(n))
	}
	return err
}
