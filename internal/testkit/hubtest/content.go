package hubtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
)

// content is a registered file. It never changes.
type content struct {
	xet.File
	size   int64
	data   [][]byte // of each chunk
	starts []int64  // of each chunk in the file
}

func (c *content) ReadAt(p []byte, offset int64) (n int, err error) {
	i, exact := slices.BinarySearch(c.starts, offset)
	if !exact {
		i--
	}
	for ; n < len(p) && offset+int64(n) < c.size; i++ {
		n += copy(p[n:], c.data[i][offset+int64(n)-c.starts[i]:])
	}
	if n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (c *content) bytes() []byte { return bytes.Join(c.data, nil) }

// register checks a shard against the stored xorbs, and then knows its files.
func (s *Server) register(shard xet.Shard) error {
	for _, listed := range shard.Xorbs {
		if stored := s.xorbs[listed.Hash]; stored == nil || !slices.Equal(stored.Chunks, listed.Chunks) {
			return fmt.Errorf("xorb %v is missing, or has other chunks", listed.Hash)
		}
	}
	var checked []*content
	for _, file := range shard.Files {
		c, err := s.assemble(file)
		if err != nil {
			return err
		}
		checked = append(checked, c)
	}
	for _, c := range checked {
		s.files[c.Hash] = c
	}
	return nil
}

func (s *Server) assemble(file xet.File) (*content, error) {
	c := &content{File: file}
	var all []xet.Chunk
	for _, term := range file.Terms {
		x := s.xorbs[term.Xorb]
		if x == nil || term.Start >= term.End || term.End > len(x.Chunks) {
			return nil, fmt.Errorf("xorb %v is missing, or lacks the chunks %d to %d", term.Xorb, term.Start, term.End)
		}
		chunks := x.Chunks[term.Start:term.End]
		if xet.Size(chunks) != term.Size || xet.VerificationHash(chunks) != term.Verification {
			return nil, fmt.Errorf("a term in xorb %v has the wrong length or verification hash", term.Xorb)
		}
		all = append(all, chunks...)
		for _, data := range x.data[term.Start:term.End] {
			c.data, c.starts, c.size = append(c.data, data), append(c.starts, c.size), c.size+int64(len(data))
		}
	}
	if hash := xet.FileHash(all); hash != file.Hash {
		return nil, fmt.Errorf("the file named %v has the hash %v", file.Hash, hash)
	}
	return c, nil
}

// ingest stores data as an upload would.
func (s *Server) ingest(data []byte) *content {
	ctx, file := context.Background(), bytes.NewReader(data)
	chunks, _ := xet.Scan(ctx, file, file.Size())
	upload := xet.Pack(chunks, nil, xet.MaxXorbBytes)
	err := upload.Send(ctx, file, 1, func(_ context.Context, sent xet.Xorb, read func() ([]byte, error)) (err error) {
		body, _ := read()
		s.xorbs[sent.Hash], err = parseXorb(bytes.Clone(body))
		return err
	})
	if err == nil {
		err = s.register(upload.Shard)
	}
	if err != nil {
		panic("hubtest: the server refuses its own encoding: " + err.Error())
	}
	return s.files[upload.Shard.Files[0].Hash]
}
