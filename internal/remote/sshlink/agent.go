package sshlink

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxFrameData bounds what either side holds of a download.
const maxFrameData = 256 << 10

// Agent is the far end of a [Link].
type Agent struct {
	methods http.ServeMux
	// running is read-locked by each call, so that Serve can wait for all of them.
	running sync.RWMutex
}

// Stream is the bytes that go with a call: what the caller uploads, and what it downloads.
type Stream struct {
	io.Reader
	io.Writer
}

// Handle gives the method its implementation, whose context ends with the call or the connection.
func (m Method[In, Out]) Handle(a *Agent, serve func(context.Context, In, Stream) (Out, error)) {
	a.methods.HandleFunc("/"+string(m), func(w http.ResponseWriter, r *http.Request) {
		a.running.RLock()
		defer a.running.RUnlock()
		body, frames := bufio.NewReader(r.Body), gob.NewEncoder(w)
		var in In
		var result Out
		err := errors.Join(r.Context().Err(), gob.NewDecoder(body).Decode(&in))
		if err == nil {
			result, err = serve(r.Context(), in, Stream{body, frameWriter[Out]{frames, http.NewResponseController(w)}})
		}
		_ = frames.Encode(frame[Out]{Done: true, Result: result, Fault: toWire(err)}) // there is nobody else to tell
	})
}

type frameWriter[Out any] struct {
	frames   *gob.Encoder
	response *http.ResponseController
}

func (w frameWriter[Out]) Write(p []byte) (written int, err error) {
	for written < len(p) {
		data := p[written:min(len(p), written+maxFrameData)]
		if err := w.frames.Encode(dataFrame[Out](data)); err != nil {
			return written, err
		}
		written += len(data)
	}
	return written, w.response.Flush()
}

// Serve answers calls until the connection ends, falls silent for a minute, or ctx ends. Then it waits for the calls to return.
func (a *Agent) Serve(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	if _, err := io.WriteString(stdout, turnPrefix+agentTurn+"\n"); err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	server := http.Server{
		Handler:     &a.methods,
		Protocols:   onlyHTTP2(),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(io.Discard, "", 0),
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: 15 * time.Second, PingTimeout: 45 * time.Second,
			MaxReceiveBufferPerConnection: 4<<20 - 1, MaxReceiveBufferPerStream: 4<<20 - 1, // the most allowed; ssh's own window is half
		},
	}
	conn := pipeConn{Reader: stdin, Writer: stdout, close: func() error { hangUp(); return nil }}
	_ = server.Serve(&singleListener{conn: conn, done: ctx.Done()}) // it always ends with net.ErrClosed
	a.running.Lock()
	defer a.running.Unlock()
	return nil
}

// singleListener hands out one connection, and closes when that is done.
type singleListener struct {
	conn net.Conn
	done <-chan struct{}
}

func (l *singleListener) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn != nil {
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (*singleListener) Close() error   { return nil }
func (*singleListener) Addr() net.Addr { return &net.UnixAddr{} }
