package launch

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Volumes are the folders that a run's Jobs read, and the one that they write.
type Volumes interface {
	// Arch names the Linux machine whose toolkit the store must hold, "amd64" or "arm64", or "" if the Jobs take none from it.
	Arch(ctx context.Context) (string, error)

	// Stage brings what the requests mount from the run's store to where the Jobs run. It is idempotent.
	Stage(ctx context.Context, requests []plan.Job) error

	// Timing says how fresh the target's answers are.
	Timing() Timing

	// Output says where the run's results are, for people.
	Output() string

	// The rest are safe for concurrent use. A name or folder is slash-separated, and starts at the output volume: runs/RUN_ID/….

	// ListOutput returns the files at any depth below folder, sorted by name.
	ListOutput(ctx context.Context, folder string) ([]objects.Info, error)

	// StatOutput describes a file, by the volume's clock, or fails with [objects.ErrNotFound].
	StatOutput(ctx context.Context, name string) (objects.Info, error)

	// OpenOutput reads a file from an offset, or fails with [objects.ErrNotFound]. A truncated read ends in an error, never in io.EOF.
	OpenOutput(ctx context.Context, name string, offset int64) (io.ReadCloser, error)

	// WriteOutput creates a file, whole or not at all, and the output if need be. If the file exists with other bytes,
	// it fails with [objects.ErrDiffers].
	WriteOutput(ctx context.Context, name string, content objects.Content) error

	// DeleteOutput removes the files below folder.
	DeleteOutput(ctx context.Context, folder string) error
}

// Timing is what a wait needs to know of a target.
type Timing struct {
	OutputLag time.Duration // how long after a Job's end its last write may show
	MaxPoll   time.Duration // the longest pause between two listings
}

// StoredOutput is the output half of [Volumes], for an output that reads as a store. Every target embeds it.
type StoredOutput struct {
	Volume objects.Store
	RunID  string
}

// Output implements [Volumes].
func (o StoredOutput) Output() string { return o.Volume.URI(layout.RunDir(o.RunID)) }

// ListOutput implements [Volumes]. Symlinks are left out, since tasks have run on that machine.
func (o StoredOutput) ListOutput(ctx context.Context, folder string) ([]objects.Info, error) {
	files, err := o.Volume.List(ctx, folder)
	return slices.DeleteFunc(files, func(file objects.Info) bool { return file.Link }), err
}

// StatOutput implements [Volumes].
func (o StoredOutput) StatOutput(ctx context.Context, name string) (objects.Info, error) {
	return o.Volume.Stat(ctx, name)
}

// OpenOutput implements [Volumes].
func (o StoredOutput) OpenOutput(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return o.Volume.OpenRange(ctx, name, offset, objects.ToEnd)
}

// WriteOutput implements [Volumes].
func (o StoredOutput) WriteOutput(ctx context.Context, name string, content objects.Content) error {
	if err := o.Volume.ProvePrivate(ctx, true); err != nil {
		return err
	}
	return objects.Ensure(ctx, o.Volume, name, content)
}

// DeleteOutput implements [Volumes].
func (o StoredOutput) DeleteOutput(ctx context.Context, folder string) error {
	files, err := o.Volume.List(ctx, folder)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := o.Volume.Delete(ctx, file.Key); err != nil {
			return err
		}
	}
	return nil
}
