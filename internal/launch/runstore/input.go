package runstore

import (
	"context"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// maxInputFileBytes bounds one file of an input package, as it is read back from a store.
const maxInputFileBytes = 1 << 30

func inputsFolder(runID string) string { return storepath.Inputs + "/" + runID }

// InputFolder returns the folder of a request's input package.
func InputFolder(request plan.Job) string {
	return inputsFolder(request.RunID) + "/" + strings.TrimPrefix(request.InputDigest, canonical.DigestPrefix)
}

// ReadInput returns the files of a stored input package, unverified.
func ReadInput(ctx context.Context, s objects.Store, request plan.Job) (plan.Package, error) {
	files, err := s.List(ctx, InputFolder(request))
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, objects.NotFound(s.URI(InputFolder(request)))
	}
	input := plan.Package{}
	for _, file := range files {
		name := strings.TrimPrefix(file.Key, InputFolder(request)+"/")
		if input[name], err = objects.ReadAll(ctx, s, file.Key, maxInputFileBytes); err != nil {
			return nil, err
		}
	}
	return input, nil
}

// WriteInput stores what is missing of a request's input package.
func WriteInput(ctx context.Context, s objects.Store, request plan.Job, input plan.Package) error {
	var puts errgroup.Group
	for name, data := range input {
		puts.Go(func() error {
			return objects.Ensure(ctx, s, path.Join(InputFolder(request), name), objects.Bytes(data))
		})
	}
	return puts.Wait()
}

// DeleteInputs removes every input package of a run from a store.
func DeleteInputs(ctx context.Context, s objects.Store, runID string) error {
	files, err := s.List(ctx, inputsFolder(runID))
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := s.Delete(ctx, file.Key); err != nil {
			return err
		}
	}
	return nil
}
