package frames_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
)

var errTooMuch = errors.New("too much for a test")

func decode(stream []byte) (plain []byte, _ error) {
	splitter := frames.NewSplitter(bytes.NewReader(stream))
	var chunk frames.Chunk
	for len(plain) < 32<<20 {
		if err := splitter.Next(&chunk); errors.Is(err, io.EOF) {
			return plain, nil
		} else if err != nil {
			return nil, err
		}
		data, err := chunk.Decode()
		if err != nil {
			return nil, err
		}
		plain = append(plain, data...)
	}
	return nil, errTooMuch
}

// rawFrame is a frame that declares no size, with a window of 2^windowLog bytes and one stored block.
func rawFrame(windowLog byte, text string) []byte {
	return append([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3, byte(len(text))<<3 | 1, 0, 0}, text...)
}

func sizedFrame(plain []byte) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithSingleSegment(true), zstd.WithEncoderConcurrency(1))
	return encoder.EncodeAll(plain, nil)
}

var skippable = []byte{0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 'x', 'y'}

func TestWriterOrdersFramesAndListsThem(t *testing.T) {
	var stream bytes.Buffer
	w := frames.NewWriter(&stream)
	encoder, parts := w.NewEncoder(), []string{"first", "the second"}
	for _, index := range []int{1, 0} {
		if err := encoder.Encode(t.Context(), index, []byte(parts[index]), index == 0); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	data := stream.Bytes()
	table := data[len(data)-(8+2*8+9):]
	number := func(at int) int { return int(binary.LittleEndian.Uint32(table[at:])) }
	if number(0) != 0x184D2A5E || number(4) != 2*8+9 || number(24) != 2 || table[28] != 0 || number(29) != 0x8F92EAB1 {
		t.Fatalf("seek table: % x", table)
	}
	for i, want := range parts {
		got, err := decode(data[:number(8+8*i)])
		if data = data[number(8+8*i):]; err != nil || string(got) != want || number(12+8*i) != len(want) {
			t.Errorf("frame %d: %q, %v", i, got, err)
		}
	}
}

func TestWriterHoldsBackAFrameThatIsFarAhead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := frames.NewWriter(io.Discard).NewEncoder().Encode(ctx, parallel.Workers()+1, []byte("x"), false); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnyValidEncodingIsRead(t *testing.T) {
	large := bytes.Repeat([]byte("0123456789"), frames.MaxSize/10+1)
	padded := slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, 0x20, 1}, make([]byte, 3*(4<<20)), []byte{1<<3 | 1, 0, 0, 'p'})
	stream := slices.Concat(skippable, sizedFrame([]byte("a")), skippable, sizedFrame(make([]byte, 300<<10)), sizedFrame(large),
		rawFrame(27, "b"), skippable, sizedFrame([]byte("c")))
	for want, stream := range map[string][]byte{"a" + string(make([]byte, 300<<10)) + string(large) + "bc": stream, "p": padded} {
		if got, err := decode(stream); err != nil || string(got) != want {
			t.Errorf("got %d bytes (%v), want %d", len(got), err, len(want))
		}
	}
}

func TestBadStreams(t *testing.T) {
	if _, err := decode(rawFrame(28, "x")); !errors.Is(err, frames.ErrWindow) {
		t.Errorf("a window of 256 MiB: %v", err)
	}
	for _, frame := range [][]byte{sizedFrame([]byte("some text")), rawFrame(20, "some text"), skippable} {
		for end := 1; end < len(frame); end++ {
			if _, err := decode(frame[:end]); err == nil {
				t.Errorf("% x passes without its end", frame[:end])
			}
			if _, err := decode(slices.Concat(rawFrame(20, "a"), frame[:end])); err == nil {
				t.Errorf("% x passes without its end, after a streamed frame", frame[:end])
			}
		}
		if _, err := decode(append(slices.Clone(frame), "junk after it"...)); err == nil {
			t.Errorf("junk passes after % x", frame)
		}
	}
}

// FuzzSplitter: whatever the splitter accepts, a plain sequential decoder reads as the same bytes.
func FuzzSplitter(f *testing.F) {
	f.Add(slices.Concat(sizedFrame(bytes.Repeat([]byte("abc, "), 99)), skippable, sizedFrame(make([]byte, 500)), rawFrame(12, "end")))
	f.Fuzz(func(t *testing.T, stream []byte) {
		got, err := decode(stream)
		if err != nil {
			return
		}
		decoder, _ := zstd.NewReader(bytes.NewReader(stream), zstd.WithDecoderConcurrency(1))
		if want, err := io.ReadAll(decoder); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("we read %d bytes, the decoder %d (%v)", len(got), len(want), err)
		}
	})
}
