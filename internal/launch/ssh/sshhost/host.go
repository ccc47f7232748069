package sshhost

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects/sshstore"
	"github.com/hfpipe/hfpipe/internal/remote/delta"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
)

type host struct {
	root Root

	starting sync.Mutex // held by Start, Doctor and Abandon, and guards the rest
	prepared bool       // for an earlier Job of this submit
	created  string     // the Job that the last Start created
	failure  error      // of the last Start
}

// Serve answers the calls of one connection.
func Serve(ctx context.Context, root Root, encoders func() []delta.Encoder, stdin io.Reader, stdout io.Writer) error {
	h, agent := &host{root: root}, new(sshlink.Agent)
	sshstore.Serve(agent, encoders)
	Doctor.Handle(agent, h.doctor)
	Collect.Handle(agent, h.collect)
	Start.Handle(agent, h.start)
	Abandon.Handle(agent, h.abandon)
	StopStart.Handle(agent, h.stopStart)
	Cleanup.Handle(agent, h.cleanup)
	Cancel.Handle(agent, h.cancel)
	Forget.Handle(agent, h.forget)
	List.Handle(agent, h.list)
	Logs.Handle(agent, h.logs)
	return agent.Serve(ctx, stdin, stdout)
}

func (h *host) list(_ context.Context, runID string, _ sshlink.Stream) ([]launch.Job, error) {
	return h.root.Machine().Jobs(runID).List()
}

func (h *host) cancel(ctx context.Context, job JobName, _ sshlink.Stream) (Done, error) {
	return true, h.root.Machine().Jobs(job.RunID).Cancel(ctx, job.ID)
}

func (h *host) forget(ctx context.Context, runID string, _ sshlink.Stream) (Done, error) {
	if err := h.root.Machine().Forget(ctx, runID); err != nil {
		return false, err
	}
	return true, os.RemoveAll(h.root.state(runID))
}

func (h *host) logs(ctx context.Context, order LogOrder, download sshlink.Stream) (Done, error) {
	return true, h.root.Machine().Jobs(order.RunID).Logs(ctx, order.ID, order.Follow, &skipper{download, order.Offset})
}

// skipper drops the first bytes of a stream.
type skipper struct {
	out  io.Writer
	left int64
}

func (s *skipper) Write(p []byte) (int, error) {
	skipped := min(s.left, int64(len(p)))
	s.left -= skipped
	written, err := s.out.Write(p[skipped:])
	return int(skipped) + written, err
}
