package launcher

import (
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/hfpipe/hfpipe/internal/launch/fetch"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// finishedOutput is the tries in a run's output, each with a verdict by today's rules.
type finishedOutput struct {
	trials []results.Trial
	// open reads the archives that the tries name.
	open    results.Opener
	scratch *stagedir.Scratch // holds what the first release wrote, if there is any
}

// looseArchive names the archive in scratch that stands in for loose files.
const looseArchive = "loose.tar.zst"

func (f *finishedOutput) close() {
	if f.scratch != nil {
		f.scratch.Close()
	}
}

// readFinished reads the run's records. Those of the first release have no verdict and their files lie loose,
// so these are fetched and judged; with archived, they are also packed.
func (h *Handle) readFinished(ctx context.Context, archived bool) (_ *finishedOutput, err error) {
	f := &finishedOutput{open: fetch.Opener(h.target)}
	if f.trials, _, err = h.trials(ctx); err != nil || !slices.ContainsFunc(f.trials, hasLooseTry) {
		return f, err
	}
	if f.scratch, err = stagedir.NewScratch(os.TempDir(), "hfpipe-results-"); err != nil {
		return nil, err
	}
	folder := results.Folder{Dir: filepath.Join(f.scratch.Path(), "run"), RunID: h.run.RunID}
	var tries []layout.Try
	for _, trial := range f.trials {
		tries = append(tries, trial.Tries...)
	}
	_, err = fetch.Fetch(ctx, fetch.Request{
		Volume: h.target, Run: fetch.Identity{RunID: h.run.RunID}, Dest: folder.Dir, Reporter: h.Reporter,
		ReadTries: func(context.Context, results.Opener, []string) ([]layout.Try, error) {
			return slices.DeleteFunc(slices.Clone(tries), func(t layout.Try) bool { return !isLoose(t) }), nil
		},
	})
	if err == nil && archived {
		err = h.packLoose(f, folder, tries)
	}
	if err == nil {
		err = h.Rejudge(folder, tries)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	f.trials = results.Trials(tries)
	return f, nil
}

func isLoose(try layout.Try) bool { return try.Verdict == "" }

func hasLooseTry(trial results.Trial) bool { return slices.ContainsFunc(trial.Tries, isLoose) }

// packLoose gives each loose try a frame, in an archive that f.open finds.
func (h *Handle) packLoose(f *finishedOutput, folder results.Folder, tries []layout.Try) error {
	archive, err := os.Create(filepath.Join(f.scratch.Path(), looseArchive))
	if err != nil {
		return err
	}
	defer archive.Close()
	packer, offset := results.Packer{Mask: redact.New(), Warn: h.Warn}, int64(0)
	for i, try := range tries {
		if !isLoose(try) || try.Dir == "" {
			continue
		}
		span, err := packer.Pack(archive, folder.Path(try.Dir), path.Base(try.Dir))
		if err != nil {
			return err
		}
		span.Archive, span.Offset = looseArchive, offset
		tries[i].Files, offset = &span, offset+span.Bytes
	}
	remote := f.open
	f.open = func(ctx context.Context, name string) (io.ReadCloser, error) {
		if name == looseArchive {
			return os.Open(archive.Name())
		}
		return remote(ctx, name)
	}
	return archive.Close()
}
