// Package pack turns a walked tree into a payload, on all cores.
//
// Each file is read once, straight into the frame that will hold it, and is hashed, inspected and compressed there.
// The payload depends on the tree alone, whatever the cache spares. The tests are those of package bundle, which holds it against GNU tar and zstd.
package pack

import (
	"context"
	"crypto/sha256"
	"hash"
	"sync/atomic"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
)

// Options say what becomes of the files.
type Options struct {
	// Hashed is given the SHA-256 of each regular file, with its index in the tree. It is called from several goroutines.
	Hashed func(index int, sum [sha256.Size]byte)
	// The rest may be nil. Without Out, nothing is compressed.
	Out       *frames.Writer
	Inspector *Inspector
	Reuse     *Reuse
	Progress  func(done, total int64)
}

// packer is one run of a plan.
type packer struct {
	*Plan
	Options
	parts []part // parallel to pieces, set for the bulk ones
	done  atomic.Int64
}

// part is a bulk piece's link to the others of its file.
type part struct {
	file *bulkFile
	turn parallel.Turn
}

// bulkFile is the little that must pass through a large file in order.
type bulkFile struct {
	hash hash.Hash
	tail []byte // of the previous part, for a secret that spans two
}

// Run reads the tree. A file that has changed or cannot be read is added to the tree's faults, and is no error here.
func (plan *Plan) Run(ctx context.Context, options Options) error {
	p := &packer{Plan: plan, Options: options, parts: make([]part, len(plan.pieces))}
	var last part
	for i, piece := range p.pieces {
		if !piece.bulk {
			continue
		}
		if piece.offset == 0 {
			last = part{file: &bulkFile{hash: sha256.New()}}
		}
		last.turn = last.turn.Next()
		p.parts[i] = last
	}
	return parallel.Each(ctx, len(p.pieces), p.newWorker)
}

func (p *packer) newWorker() func(context.Context, int) error {
	var frame []byte
	var encoder *frames.Encoder
	if p.Out != nil {
		encoder = p.Out.NewEncoder()
	}
	return func(ctx context.Context, index int) (err error) {
		piece := p.pieces[index]
		switch {
		case p.Reuse.spares(index):
			p.advance(piece.dataSize)
		case piece.bulk:
			frame, err = p.appendPart(ctx, frames.Reserve(frame, piece.size+ustar.EndSize), index)
		default:
			frame, err = p.appendEntries(frames.Reserve(frame, piece.size+ustar.EndSize), piece)
			if err == nil && encoder != nil && p.Reuse != nil {
				p.Reuse.load(index) // a file that was only touched leaves its frame as it was
			}
		}
		if err != nil || encoder == nil {
			return err
		}
		if p.Reuse.holds(index) {
			return encoder.Copy(ctx, index, p.Reuse.session.Read(index))
		}
		if index == len(p.pieces)-1 {
			frame = append(frame, make([]byte, ustar.EndSize)...)
		}
		if p.tree.Err() != nil || p.Inspector.found() { // the build has failed, and reads on only to list all faults
			return encoder.Encode(ctx, index, nil, piece.bulk)
		}
		return encoder.Encode(ctx, index, frame, piece.bulk)
	}
}

// appendData appends size bytes of a file, and returns them too, or nil if they cannot be had.
func (p *packer) appendData(frame []byte, e *tree.Entry, offset, size int64) (_, data []byte, err error) {
	start := len(frame)
	frame = frame[:start+int(size)]
	if ok, err := p.tree.Read(e, frame[start:], offset); !ok {
		return frame, nil, err
	}
	return frame, frame[start:], nil
}

func (p *packer) appendEntries(frame []byte, piece piece) (_ []byte, err error) {
	for i := piece.first; i < piece.end; i++ {
		e := p.tree.Entries[i]
		if p.Out == nil {
			frame = frame[:0] // nothing is kept, so stay in the cache
		} else {
			frame = headerOf(e).Append(frame)
		}
		if !e.IsFile() {
			continue
		}
		var data []byte
		if frame, data, err = p.appendData(frame, e, 0, e.Size()); err != nil {
			return nil, err
		}
		p.hashed(i, sha256.Sum256(data))
		p.Inspector.inspect(i, data, true)
		frame = append(frame, make([]byte, ustar.Padding(e.Size()))...)
	}
	p.advance(piece.dataSize)
	return frame, nil
}

func (p *packer) appendPart(ctx context.Context, frame []byte, index int) ([]byte, error) {
	piece, part := p.pieces[index], p.parts[index]
	e := p.tree.Entries[piece.first]
	if piece.offset == 0 {
		frame = headerOf(e).Append(frame)
	}
	size := piece.dataSize
	frame, data, err := p.appendData(frame, e, piece.offset, size)
	if err != nil {
		return nil, err
	}
	isLast := piece.offset+size == e.Size()
	err = part.turn.Take(ctx, func() error {
		part.file.tail = p.Inspector.inspectSeam(piece.first, part.file.tail, data)
		if p.Reuse.holds(index) { // it is read only to be scanned
			return nil
		}
		if part.file.hash.Write(data); isLast {
			p.hashed(piece.first, [sha256.Size]byte(part.file.hash.Sum(nil)))
			part.file.tail = nil
		}
		return nil
	})
	p.Inspector.inspect(piece.first, data, false)
	if isLast {
		frame = append(frame, make([]byte, ustar.Padding(e.Size()))...)
	}
	p.advance(size)
	return frame, err
}

func (p *packer) hashed(index int, sum [sha256.Size]byte) {
	p.Hashed(index, sum)
	p.Reuse.hashed(index, sum)
}

func (p *packer) advance(bytes int64) {
	if p.Progress != nil {
		p.Progress(p.done.Add(bytes), p.tree.TotalBytes)
	}
}
