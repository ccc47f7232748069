package sshhost

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshlink"
	"github.com/hfpipe/hfpipe/internal/launch/toolkit"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

type host struct {
	root Root

	starting sync.Mutex // held by Start and Abandon, and guards the rest
	prepared bool       // for an earlier Job of this submit
	created  string     // the Job that the last Start created
	failure  error      // of the last Start
}

// Serve answers the calls of one connection.
func Serve(ctx context.Context, root Root, stdin io.Reader, stdout io.Writer) error {
	h, agent := &host{root: root}, new(sshlink.Agent)
	PutObject.Handle(agent, h.putObject)
	HasBundle.Handle(agent, h.hasBundle)
	PutBundle.Handle(agent, h.putBundle)
	Start.Handle(agent, h.start)
	Abandon.Handle(agent, h.abandon)
	StopStart.Handle(agent, h.stopStart)
	Cleanup.Handle(agent, h.cleanup)
	Cancel.Handle(agent, h.cancel)
	Forget.Handle(agent, h.forget)
	List.Handle(agent, h.list)
	Logs.Handle(agent, h.logs)
	ReadOutput.Handle(agent, h.readOutput)
	FetchOutput.Handle(agent, h.fetchOutput)
	return agent.Serve(ctx, stdin, stdout)
}

// ToolkitHash returns the hash of the toolkit that the running program and its neighbours make up.
// It spares the host a sha256sum, and notices a file that was changed after it was unpacked.
func ToolkitHash() (string, error) {
	dir, err := toolkit.ProgramDir()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	err = toolkit.Pack(hash, dir, runtime.GOARCH)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (h *host) putObject(ctx context.Context, object Object, _ sshlink.Stream) (Done, error) {
	here, err := dirstore.New(string(h.root.Machine()))
	if err == nil {
		err = here.ProvePrivate(ctx, true)
	}
	if err != nil {
		return false, err
	}
	return true, objects.Ensure(ctx, here, object.Key, objects.Bytes(object.Data))
}

func (h *host) hasBundle(ctx context.Context, lock source.Lock, _ sshlink.Stream) (bool, error) {
	bundles, err := store.Open(ctx, string(h.root.Machine()))
	return err == nil && bundles.Check(ctx, lock) == nil, err
}

func (h *host) putBundle(ctx context.Context, lock source.Lock, upload sshlink.Stream) (Done, error) {
	bundles, err := store.Open(ctx, string(h.root.Machine()))
	if err != nil {
		return false, err
	}
	stream, err := bundle.NewReader(upload)
	if err == nil {
		_, err = bundles.Put(ctx, stream, store.PutOptions{Lock: &lock})
	}
	return true, err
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

func (h *host) readOutput(ctx context.Context, name string, _ sshlink.Stream) (Output, error) {
	data, err := h.root.Machine().ReadOutput(ctx, name)
	if errors.Is(err, objects.ErrNotFound) {
		return Output{}, nil
	}
	return Output{Found: true, Data: data}, err
}

func (h *host) fetchOutput(ctx context.Context, runID string, download sshlink.Stream) (Done, error) {
	buffered := bufio.NewWriterSize(download, 256<<10)
	archive := tar.NewWriter(buffered)
	err := h.root.Machine().WalkResults(ctx, runID, func(name string, file *os.File) error {
		info, err := file.Stat()
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: filepath.ToSlash(name), Size: info.Size(), Format: tar.FormatGNU})
		}
		if err != nil {
			return err
		}
		// A running Job may rewrite its heartbeat meanwhile. Blanks fill what that takes from the size.
		_, err = io.CopyN(archive, io.MultiReader(file, blanks{}), info.Size())
		return err
	})
	if err != nil {
		return false, err
	}
	return true, errors.Join(archive.Close(), buffered.Flush())
}

type blanks struct{}

func (blanks) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}
