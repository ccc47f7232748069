package xet

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
)

// The bounds of a xorb, whose length counts the header of each chunk.
const (
	MaxXorbBytes     = 64 << 20
	MaxXorbChunks    = 8192
	ChunkHeaderBytes = 8
)

const readAheadBytes = 1 << 20

// Encoder packs files. It holds at most InFlight+1 xorbs in memory.
type Encoder struct {
	XorbBytes int // more than a chunk with its header, and at most MaxXorbBytes
	InFlight  int
	// Send stores a xorb, and may not keep body. It is called concurrently, and once for equal xorbs.
	Send func(ctx context.Context, xorb Xorb, body []byte) error
}

// Encode reads a file of exactly size bytes, sends its xorbs, and returns the shard that registers it as Files[0].
func (e Encoder) Encode(ctx context.Context, r io.Reader, size int64) (Shard, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(e.InFlight)
	var (
		xorbs []*Xorb
		sent  sync.Map
		spare = make(chan []byte, e.InFlight+1)
		in    = packer{input: bufio.NewReaderSize(io.LimitReader(r, size), int(min(readAheadBytes, size+MaxChunkBytes))), left: size}
	)
	var readErr error
	for in.left > 0 && ctx.Err() == nil {
		var body []byte
		select {
		case body = <-spare:
		default:
			body = make([]byte, 0, min(int64(e.XorbBytes), in.left+(in.left/MinChunkBytes+1)*ChunkHeaderBytes))
		}
		var chunks [][]byte
		if body, chunks, readErr = in.fill(body); readErr != nil {
			break
		}
		xorb := new(Xorb)
		xorbs = append(xorbs, xorb)
		group.Go(func() error {
			defer func() { spare <- body[:0] }()
			xorb.Chunks = HashChunks(chunks)
			xorb.Hash = XorbHash(xorb.Chunks)
			if _, again := sent.LoadOrStore(xorb.Hash, true); again {
				return nil
			}
			return e.Send(ctx, *xorb, body)
		})
	}
	stopped := context.Cause(ctx)
	for _, err := range []error{group.Wait(), readErr, stopped} {
		if err != nil {
			return Shard{}, err
		}
	}
	return shardOf(xorbs), nil
}

// packer cuts its input into chunks.
type packer struct {
	input *bufio.Reader
	left  int64
}

// fill appends chunks to body while they fit its capacity, and also returns where in it each one's data lies.
func (p *packer) fill(body []byte) ([]byte, [][]byte, error) {
	var chunks [][]byte
	for p.left > 0 && len(chunks) < MaxXorbChunks {
		window, err := p.input.Peek(int(min(p.left, MaxChunkBytes)))
		if err == io.EOF {
			return nil, nil, fmt.Errorf("the content ends %d bytes early", p.left-int64(len(window)))
		} else if err != nil {
			return nil, nil, err
		}
		n := cut(window)
		if len(body)+ChunkHeaderBytes+n > cap(body) {
			break
		}
		// Version 0 and the stored length, then compression 0 and the real length.
		body = binary.LittleEndian.AppendUint64(body, uint64(n)<<8|uint64(n)<<40)
		body = append(body, window[:n]...)
		chunks = append(chunks, body[len(body)-n:])
		_, _ = p.input.Discard(n)
		p.left -= int64(n)
	}
	return body, chunks, nil
}

// shardOf describes the file that is these whole xorbs, in order.
func shardOf(xorbs []*Xorb) Shard {
	var (
		shard Shard
		file  File
		all   []Chunk
	)
	for _, xorb := range xorbs {
		term := Term{Xorb: xorb.Hash, Size: Size(xorb.Chunks), End: len(xorb.Chunks), Verification: VerificationHash(xorb.Chunks)}
		file.Terms, shard.Xorbs, all = append(file.Terms, term), append(shard.Xorbs, *xorb), append(all, xorb.Chunks...)
	}
	file.Hash = FileHash(all)
	shard.Files = []File{file}
	return shard
}
