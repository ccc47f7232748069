package sshtarget

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshhost"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshlink"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// stage sends the input package, and then, unless the host has it, the bundle, which the package keeps from being collected.
func (t *target) stage(ctx context.Context, link *sshlink.Link, request plan.Job) error {
	input, err := runstore.ReadInput(ctx, t.run.Store, request)
	if err != nil {
		return err
	}
	var puts errgroup.Group
	for name, data := range input {
		puts.Go(func() error {
			_, err := sshhost.PutObject.Call(ctx, link, sshhost.Object{Key: runstore.InputFolder(request) + "/" + name, Data: data}, nil, nil)
			return err
		})
	}
	lock := request.SourceLock
	if err := puts.Wait(); err != nil || lock.Source.Type != source.Bundle {
		return err
	}
	if has, err := sshhost.HasBundle.Call(ctx, link, lock, nil, nil); err != nil || has {
		return err
	}
	bundles, err := store.Open(ctx, t.run.Store.URI(""))
	if err != nil {
		return err
	}
	progress := func(string) func(done, total int64) { return t.run.Progress("sending the bundle to " + t.address.Host) }
	return pipe(
		func(w io.Writer) error {
			return bundles.Get(ctx, lock.Source.ContentDigest, w, store.GetOptions{Lock: &lock, Shallow: true, Progress: progress})
		},
		func(r io.Reader) error {
			_, err := sshhost.PutBundle.Call(ctx, link, lock, r, nil)
			return err
		})
}

// pipe runs write | read, and returns the error of the one that failed first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		written <- err
		w.CloseWithError(err)
	}()
	err := read(r)
	select {
	case first := <-written:
		if first != nil {
			return first
		}
		return err
	default:
	}
	r.Close()
	if last := <-written; err == nil {
		return last
	}
	return err
}

func (t *target) FetchOutput(ctx context.Context, dir string) error {
	_, err := t.once(ctx, func(link *sshlink.Link) error {
		progress := t.run.Progress("fetching the results from " + t.address.Host)
		return pipe(
			func(w io.Writer) error {
				_, err := sshhost.FetchOutput.Call(ctx, link, t.run.RunID, nil, w)
				return err
			},
			func(r io.Reader) error { return unpack(r, dir, progress) })
	})
	return err
}

// unpack takes only regular files, inside dir: tasks have run on the machine that made the tar.
func unpack(r io.Reader, dir string, progress func(done, total int64)) error {
	archive, done := tar.NewReader(r), int64(0)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, r)
			return err
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg || !filepath.IsLocal(header.Name) {
			return fault.Reject("results_invalid", "the host sent what is not a regular file of the results").At(header.Name)
		}
		if err := launch.SaveResult(filepath.Join(dir, header.Name), archive); err != nil {
			return err
		}
		done += header.Size
		progress(done, 0)
	}
}
