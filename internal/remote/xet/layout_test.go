package xet

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// assemble reads a file back from its terms, as the CAS would.
func assemble(file File, bodies map[Hash][]byte) (data []byte) {
	for _, term := range file.Terms {
		body := bodies[term.Xorb]
		for index := 0; index < term.End && len(body) > 0; index++ {
			end := ChunkHeaderBytes + int(binary.LittleEndian.Uint32(body)>>8)
			if index >= term.Start {
				data = append(data, body[ChunkHeaderBytes:end]...)
			}
			body = body[end:]
		}
	}
	return data
}

// editor uploads each version of a file against the one before.
type editor struct {
	t      *testing.T
	bodies map[Hash][]byte
	base   Layout
}

func (e *editor) upload(data []byte) (sent, terms int) {
	const xorbBytes = 1 << 20
	chunks, err := Scan(e.t.Context(), bytes.NewReader(data), int64(len(data)))
	if err != nil {
		e.t.Fatal(err)
	}
	upload := Pack(chunks, e.base, xorbBytes)
	sent, file := sendTo(e.t, e.bodies, upload, data, xorbBytes), upload.Shard.Files[0]
	if !bytes.Equal(assemble(file, e.bodies), data) || file.Hash != FileHash(chunks) {
		e.t.Fatal("the terms make another file")
	}
	if e.base, err = ParseLayout(upload.Layout.Bytes()); err != nil || !slices.Equal(e.base, upload.Layout) {
		e.t.Fatalf("the layout does not read back: %v", err)
	}
	return sent, len(file.Terms)
}

func TestEditsSendLittleAndKeepTheTermsFew(t *testing.T) {
	t.Parallel()
	e, data := editor{t: t, bodies: map[Hash][]byte{}}, stream(0, 6<<20)
	e.upload(data)
	if sent, _ := e.upload(data); sent != 0 {
		t.Errorf("the same file cost %d bytes", sent)
	}
	for i := range 30 {
		data = slices.Insert(data, (i*7%30+1)*200_000, 'x')
		sent, terms := e.upload(data)
		if i < 5 && sent > 3*MaxChunkBytes || terms > spareTerms+len(e.base)/4 {
			t.Errorf("edit %d sent %d bytes, and left %d terms", i, sent, terms)
		}
	}
}

func TestAnyEditsAssembleToTheFile(t *testing.T) {
	t.Parallel()
	material := slices.Concat(stream(0, 700_000), make([]byte, 400_000))
	e := editor{t: t, bodies: map[Hash][]byte{}}
	rapid.Check(t, func(r *rapid.T) {
		var data []byte
		for _, from := range rapid.SliceOfN(rapid.IntRange(0, 700_000), 0, 3).Draw(r, "pieces") {
			data = append(data, material[from:from+400_000]...)
		}
		e.upload(data)
	})
}

func FuzzParseLayout(f *testing.F) {
	chunks := HashChunks([][]byte{[]byte("a"), []byte("bc"), []byte("a")})
	f.Add(Pack(chunks, nil, MaxXorbBytes).Layout.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		base, err := ParseLayout(data)
		if err != nil {
			return
		}
		if !bytes.Equal(base.Bytes(), data) {
			t.Error("it is written back as other bytes")
		}
		if got := Pack(chunks, base, MaxXorbBytes).Layout.Chunks(); !slices.Equal(got, chunks) {
			t.Errorf("against it, the file has the chunks %v", got)
		}
	})
}
