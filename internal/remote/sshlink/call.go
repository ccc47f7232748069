package sshlink

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The calls are HTTP/2 on the connection's stdin and stdout, for its streams, cancellation and pings. No port is involved.
// A request is the gob of the argument and then raw bytes. A response is a series of frames.

// The codes of an outage.
const (
	CodeLost        = "ssh_lost" // the connection did not survive a call
	codeTimeout     = "ssh_timeout"
	codeUnreachable = "ssh_failed"
)

// Method names a call with its argument and its result.
type Method[In, Out any] string

// frame is a piece of the download, or the end of a call.
type frame[Out any] struct {
	Data   []byte
	Packed bool // Data is a zstd frame
	Done   bool
	Result Out
	Fault  *wireFault
}

// Neither constructor fails with these options.
var (
	frameEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(maxFrameData), zstd.WithEncoderCRC(false))
		return encoder
	})
	frameDecoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*maxFrameData))
		return decoder
	})
)

// dataFrame compresses data where that pays, as for a manifest or a log.
func dataFrame[Out any](data []byte) frame[Out] {
	if len(data) > 1<<10 {
		if packed := frameEncoder().EncodeAll(data, nil); len(packed) < len(data) {
			return frame[Out]{Data: packed, Packed: true}
		}
	}
	return frame[Out]{Data: data}
}

type wireFault struct {
	Kind                   fault.Kind
	Code, Path, Text, Hint string
}

func toWire(err error) *wireFault {
	if err == nil {
		return nil
	}
	w := &wireFault{Kind: fault.KindOf(err), Code: fault.CodeOf(err), Text: err.Error()}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		w.Hint = f.Hint
		if f.Error() == w.Text && f.Line == 0 {
			w.Path, w.Text = f.Path, f.Err.Error()
		}
	}
	return w
}

// at places the fault on a host, as scp would write it.
func (w *wireFault) at(host string) error {
	if w == nil {
		return nil
	}
	if w.Path != "" {
		host += ":" + w.Path
	}
	return &fault.Error{Kind: w.Kind, Code: w.Code, Path: host, Hint: w.Hint, Err: errors.New(w.Text)}
}

func onlyHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func (l *Link) openCalls(ctx context.Context) (err error) {
	transport := http.Transport{
		Protocols:          onlyHTTP2(),
		DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return pipeConn{Reader: l.turns, Writer: l.stdin, close: l.stdin.Close}, nil
		},
	}
	if l.calls, err = transport.NewClientConn(ctx, "http", "agent:80"); err != nil {
		return l.lost(ctx)
	}
	return nil
}

// Call runs the method in the agent. upload and download may be nil.
func (m Method[In, Out]) Call(ctx context.Context, l *Link, in In, upload io.Reader, download io.Writer) (result Out, err error) {
	var argument bytes.Buffer
	if err := gob.NewEncoder(&argument).Encode(in); err != nil {
		return result, err
	}
	var body io.Reader = &argument
	if upload != nil {
		body = io.MultiReader(body, uploadReader{upload})
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent/"+string(m), body)
	if err != nil {
		return result, err
	}
	failed := func(err error) error {
		if own, ok := errors.AsType[uploadError](err); ok {
			return own.error
		}
		return l.lost(ctx)
	}
	response, err := l.calls.RoundTrip(request)
	if err != nil {
		return result, failed(err)
	}
	defer response.Body.Close()
	for frames := gob.NewDecoder(bufio.NewReader(response.Body)); ; {
		var f frame[Out]
		if err := frames.Decode(&f); err != nil {
			return result, failed(err)
		}
		if f.Done {
			return f.Result, f.Fault.at(l.host)
		}
		if f.Packed {
			if f.Data, err = frameDecoder().DecodeAll(f.Data, nil); err != nil {
				return result, failed(err)
			}
		}
		if download != nil {
			if _, err := download.Write(f.Data); err != nil {
				return result, err
			}
		}
	}
}

// uploadReader marks the errors of an upload's source, which are not the connection's.
type uploadReader struct{ io.Reader }

type uploadError struct{ error }

func (r uploadReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = uploadError{err}
	}
	return n, err
}

func (l *Link) lost(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	l.Close()
	return fault.Env(CodeLost, "the connection was lost%s", said(l.stderr)).At(l.host).
		WithHint("a Job that had started goes on; run the command again")
}

// pipeConn is a pair of pipes as a connection. HTTP/2 keeps its own time, so it has no deadlines.
type pipeConn struct {
	io.Reader
	io.Writer
	close func() error
}

func (c pipeConn) Close() error                   { return c.close() }
func (pipeConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (pipeConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (pipeConn) SetDeadline(time.Time) error      { return nil }
func (pipeConn) SetReadDeadline(time.Time) error  { return nil }
func (pipeConn) SetWriteDeadline(time.Time) error { return nil }
