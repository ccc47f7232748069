package sshlink

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	echo Method[string, int64] = "echo"
	fail Method[string, bool]  = "fail"
	hang Method[string, bool]  = "hang"
)

// pair links to an agent of this process. hanging gets a value when hang starts, and tidied counts its returns.
func pair(t *testing.T) (l *Link, hanging chan bool, tidied *atomic.Int32) {
	t.Parallel()
	hanging, tidied = make(chan bool), new(atomic.Int32)
	agent := new(Agent)
	echo.Handle(agent, func(_ context.Context, head string, s Stream) (int64, error) {
		return io.Copy(s, io.MultiReader(strings.NewReader(head), s))
	})
	fail.Handle(agent, func(_ context.Context, path string, _ Stream) (bool, error) {
		return false, fault.Reject("no_good", "it is no good").At(path).WithHint("mend it")
	})
	hang.Handle(agent, func(ctx context.Context, _ string, _ Stream) (bool, error) {
		hanging <- true
		<-ctx.Done()
		tidied.Add(1)
		return false, ctx.Err()
	})
	farIn, stdin, err := os.Pipe()
	stdout, farOut, other := os.Pipe()
	if err != nil || other != nil {
		t.Fatal(err, other)
	}
	life, kill := context.WithCancel(context.Background())
	l = &Link{host: "box", stdin: stdin, stdout: stdout, turns: bufio.NewReader(stdout), kill: kill, exited: make(chan struct{})}
	go func() {
		_ = agent.Serve(life, farIn, farOut)
		farIn.Close()
		farOut.Close()
		close(l.exited)
	}()
	t.Cleanup(l.Close)
	if turn, err := l.nextTurn(); turn != agentTurn || l.openCalls(t.Context()) != nil {
		t.Fatal(turn, err)
	}
	return l, hanging, tidied
}

func TestCallsCarryStreamsAndFaultsBesideOneThatWaits(t *testing.T) {
	l, hanging, _ := pair(t)
	ctx, cancel := context.WithCancel(t.Context())
	hung := make(chan error)
	go func() { _, err := hang.Call(ctx, l, "", nil, nil); hung <- err }()
	<-hanging

	data := bytes.Repeat([]byte("0123456789"), 1<<20)
	var back bytes.Buffer
	if n, err := echo.Call(ctx, l, "\xff", bytes.NewReader(data), &back); n != int64(len(data)+1) || err != nil || back.String() != "\xff"+string(data) {
		t.Errorf("got %d bytes, %v", n, err)
	}
	_, err := fail.Call(ctx, l, "/a", nil, nil)
	if f, ok := errors.AsType[*fault.Error](err); !ok || f.Error() != "box:/a: it is no good" || f.Kind != fault.Rejected || f.Code != "no_good" || f.Hint != "mend it" {
		t.Errorf("got %#v", err)
	}
	cancel()
	if err := <-hung; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	broken := errors.New("the source broke")
	if _, err := echo.Call(t.Context(), l, "", iotest.ErrReader(broken), nil); !errors.Is(err, broken) {
		t.Error(err)
	}
	if _, err := echo.Call(t.Context(), l, "", nil, nil); err != nil {
		t.Errorf("the link did not survive: %v", err)
	}
}

func TestTheAgentTidiesBeforeALostLinkReturns(t *testing.T) {
	l, hanging, tidied := pair(t)
	go func() { <-hanging; l.stdin.Close() }()
	if _, err := hang.Call(t.Context(), l, "", nil, nil); fault.CodeOf(err) != CodeLost || tidied.Load() != 1 {
		t.Errorf("got %v, with %d tidied", err, tidied.Load())
	}
}
