package hftarget

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/layout"
)

const downloadsInFlight = 8

func (t *Target) folder() string { return "runs/" + t.run.RunID }

// Output implements [launch.Target].
func (t *Target) Output() string { return t.output.URI(t.folder()) }

// ReadOutput implements [launch.Target].
func (t *Target) ReadOutput(ctx context.Context, name string) ([]byte, error) {
	return objects.ReadAll(ctx, t.output, name, layout.MaxRecordBytes)
}

// FetchOutput implements [launch.Target]. A file that a running Job removes meanwhile is left out.
func (t *Target) FetchOutput(ctx context.Context, dir string) error {
	files, err := t.output.List(ctx, t.folder())
	if err != nil {
		return err
	}
	meter := &meter{report: t.run.Progress("fetching")}
	for _, file := range files {
		meter.total += file.Size
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsInFlight)
	for _, file := range files {
		group.Go(func() error {
			// Open refuses a key that would lead out of dir.
			r, err := t.output.Open(ctx, file.Key)
			if errors.Is(err, objects.ErrNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			defer r.Close()
			return launch.SaveResult(filepath.Join(dir, strings.TrimPrefix(file.Key, t.folder())), io.TeeReader(r, meter))
		})
	}
	return group.Wait()
}

type meter struct {
	done   atomic.Int64
	total  int64
	report func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.report(m.done.Add(int64(len(p))), m.total)
	return len(p), nil
}
