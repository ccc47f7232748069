package xet

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
)

// vector is what the official client sent for a generated file.
type vector struct {
	Name, Generator, SHA256 string
	Skip, Size              int
	FileHash                string `json:"file_hash"`
	ChunkCount              int    `json:"chunk_count"`
	Chunks                  []struct {
		Length int64
		Hash   string
	}
	Xorbs []struct {
		Hash       string
		BodySHA256 string `json:"body_sha256"`
	}
	Shard struct {
		BodySHA256 string `json:"body_sha256"`
	}
	// SameBodies is false where that client compressed and deduplicated.
	SameBodies bool `json:"minimal_uploader_matches_bodies"`
}

// stream is the vectors' generator: the SHA-256 of "xet" and a counter, over and over.
func stream(skip, size int) []byte {
	data, seed := make([]byte, 0, skip+size+sha256.Size), []byte("xet12345678")
	for i := uint64(0); len(data) < skip+size; i++ {
		binary.LittleEndian.PutUint64(seed[3:], i)
		block := sha256.Sum256(seed)
		data = append(data, block[:]...)
	}
	return data[skip : skip+size]
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func golden(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// encode returns the shard, the bodies that were sent, and the file's chunks.
func encode(t *testing.T, data []byte, xorbBytes int) (Shard, map[Hash][]byte, []Chunk) {
	t.Helper()
	chunks, err := Scan(t.Context(), bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	upload, bodies := Pack(chunks, nil, xorbBytes), map[Hash][]byte{}
	sendTo(t, bodies, upload, data, xorbBytes)
	return upload.Shard, bodies, chunks
}

// sendTo adds the xorbs of an upload to bodies, and returns their length.
func sendTo(t testing.TB, bodies map[Hash][]byte, upload Upload, data []byte, xorbBytes int) (sent int) {
	var mu sync.Mutex
	seen := map[Hash]bool{}
	err := upload.Send(t.Context(), bytes.NewReader(data), 3, func(_ context.Context, xorb Xorb, read func() ([]byte, error)) error {
		body, err := read()
		mu.Lock()
		defer mu.Unlock()
		if seen[xorb.Hash] || len(body) > xorbBytes {
			return fmt.Errorf("a xorb of %d bytes is too long, or was sent before", len(body))
		}
		bodies[xorb.Hash], seen[xorb.Hash], sent = bytes.Clone(body), true, sent+len(body)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return sent
}

func TestVectors(t *testing.T) {
	t.Parallel()
	var file struct{ Vectors []vector }
	if err := json.Unmarshal(golden(t, "vectors.json"), &file); err != nil || len(file.Vectors) != 9 {
		t.Fatalf("%d vectors: %v", len(file.Vectors), err)
	}
	for _, v := range file.Vectors {
		t.Run(v.Name, func(t *testing.T) {
			t.Parallel()
			v.check(t)
		})
	}
}

func (v vector) check(t *testing.T) {
	data := make([]byte, v.Size)
	if v.Generator == "stream" {
		data = stream(v.Skip, v.Size)
	}
	if digest(data) != v.SHA256 {
		t.Fatal("the generator is wrong")
	}
	shard, bodies, chunks := encode(t, data, MaxXorbBytes)
	if got := shard.Files[0].Hash.String(); got != v.FileHash || len(chunks) != v.ChunkCount {
		t.Fatalf("file hash %s of %d chunks, want %s of %d", got, len(chunks), v.FileHash, v.ChunkCount)
	}
	for i, want := range v.Chunks {
		if chunks[i].Size != want.Length || chunks[i].Hash.String() != want.Hash {
			t.Errorf("chunk %d is %v, want %v", i, chunks[i], want)
		}
	}
	if !v.SameBodies {
		return
	}
	if len(bodies) != len(v.Xorbs) || digest(shard.Bytes()) != v.Shard.BodySHA256 {
		t.Errorf("the shard differs, or the number of xorbs: %d", len(bodies))
	}
	for _, want := range v.Xorbs {
		if hash, _ := ParseHash(want.Hash); digest(bodies[hash]) != want.BodySHA256 {
			t.Errorf("the xorb %s differs", want.Hash)
		}
	}
}

func TestCapturedBodies(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"empty": 0, "8KiB": 8 << 10, "200KiB": 200 << 10} {
		shard, bodies, _ := encode(t, stream(0, size), MaxXorbBytes)
		if !bytes.Equal(shard.Bytes(), golden(t, name+".shard")) {
			t.Errorf("%s.shard differs", name)
		}
		if name == "8KiB" && !bytes.Equal(bodies[shard.Xorbs[0].Hash], golden(t, "8KiB.xorb")) {
			t.Error("8KiB.xorb differs")
		}
	}
}

// The official client put two files into one xorb, which is their two xorbs end to end.
func TestCapturedTwoFiles(t *testing.T) {
	t.Parallel()
	var body []byte
	var shared Xorb
	var files []File
	for i, data := range [][]byte{[]byte("{}\n"), stream(0, 8<<10)} {
		shard, bodies, chunks := encode(t, data, MaxXorbBytes)
		body, shared.Chunks = append(body, bodies[shard.Xorbs[0].Hash]...), append(shared.Chunks, chunks...)
		files = append(files, shard.Files[0])
		files[i].Terms[0].Start, files[i].Terms[0].End = i, i+1
	}
	shared.Hash = XorbHash(shared.Chunks)
	files[0].Terms[0].Xorb, files[1].Terms[0].Xorb = shared.Hash, shared.Hash
	slices.Reverse(files)
	if !bytes.Equal(body, golden(t, "two-files.xorb")) || !bytes.Equal(Shard{files, []Xorb{shared}}.Bytes(), golden(t, "two-files.shard")) {
		t.Error("the xorb or the shard differs")
	}
}

func TestPackingLeavesTheFileHashAlone(t *testing.T) {
	t.Parallel()
	for _, data := range [][]byte{stream(0, 3<<20), make([]byte, 3<<20)} {
		whole, _, _ := encode(t, data, MaxXorbBytes)
		for _, xorbBytes := range []int{MaxChunkBytes + ChunkHeaderBytes, 1 << 20} {
			split, _, _ := encode(t, data, xorbBytes)
			if got := split.Files[0]; got.Hash != whole.Files[0].Hash || len(got.Terms) < 3 {
				t.Errorf("xorbs of %d bytes give %v in %d terms", xorbBytes, got.Hash, len(got.Terms))
			}
		}
	}
}

func TestEqualXorbsAreSentAndListedOnce(t *testing.T) {
	t.Parallel()
	shard, bodies, _ := encode(t, make([]byte, 8*MaxChunkBytes), MaxChunkBytes+ChunkHeaderBytes)
	// The header, the file with two records for each term, one xorb with its chunk, and two ends.
	if records := len(shard.Bytes()) / RecordBytes; len(bodies) != 1 || records != 1+1+2*8+2+2 {
		t.Errorf("%d xorbs sent, %d records", len(bodies), records)
	}
}

func TestFailuresEndAnEncoding(t *testing.T) {
	t.Parallel()
	broken, data := errors.New("broken"), stream(0, 2<<20)
	cancelled, cancel := context.WithCancelCause(t.Context())
	cancel(broken)
	size := int64(len(data))
	chunks, _ := Scan(t.Context(), bytes.NewReader(data), size)
	send := func(ctx context.Context, file []byte, failure error) error {
		return Pack(chunks, nil, 256<<10).Send(ctx, bytes.NewReader(file), 2, func(_ context.Context, _ Xorb, read func() ([]byte, error)) error {
			_, err := read()
			return errors.Join(err, failure)
		})
	}
	_, scanCancelled := Scan(cancelled, bytes.NewReader(data), size)
	for name, err := range map[string]error{"scan": scanCancelled, "send": send(cancelled, data, nil), "sender": send(t.Context(), data, broken)} {
		if !errors.Is(err, broken) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Scan(t.Context(), bytes.NewReader(data[1:]), size); err == nil || send(t.Context(), data[1:], nil) == nil {
		t.Errorf("a short file passed; the scan: %v", err)
	}
}

func TestHashString(t *testing.T) {
	t.Parallel()
	raw, _ := hex.DecodeString("000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f")
	if got := Hash(raw).String(); got != "07060504030201000f0e0d0c0b0a090817161514131211101f1e1d1c1b1a1918" {
		t.Error(got)
	}
}

func FuzzParseHash(f *testing.F) {
	f.Add(ShardTag.String())
	f.Add(ShardTag.String() + "00")
	f.Add("FF")
	f.Fuzz(func(t *testing.T, text string) {
		raw, hexErr := hex.DecodeString(text)
		valid := hexErr == nil && len(raw) == len(Hash{}) && hex.EncodeToString(raw) == text
		if hash, err := ParseHash(text); (err == nil) != valid || valid && hash.String() != text {
			t.Errorf("ParseHash(%q) = %v, %v", text, hash, err)
		}
	})
}

// FuzzCut compares the fast chunker with the rule as the protocol states it.
func FuzzCut(f *testing.F) {
	base := stream(0, 1<<20)
	for skip := range 8 {
		f.Add(uint32(269_810+skip), uint32(MinChunkBytes+skip), []byte{})
		f.Add(uint32(skip*99_991), uint32(MaxChunkBytes+4-skip), []byte{1})
	}
	f.Fuzz(func(t *testing.T, skip, size uint32, prefix []byte) {
		data := slices.Concat(prefix, base[skip%(512<<10):][:size%(256<<10)])
		want, h := 0, uint64(0)
		for _, b := range data {
			h, want = h<<1+gear[b], want+1
			if want >= MinChunkBytes && h&0xFFFF000000000000 == 0 || want == MaxChunkBytes {
				break
			}
		}
		if got := cut(data); got != want {
			t.Errorf("cut at %d, want %d", got, want)
		}
	})
}
