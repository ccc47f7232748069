package job

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/job/describe"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// controller returns the evidence's name for the target.
func (j *job) controller() string {
	switch kind := targetkind.Kind(j.Getenv("HFPIPE_TARGET")); {
	case kind == targetkind.Hub:
		return "hf-job"
	case slices.Contains(targetkind.All, kind):
		return string(kind)
	}
	return j.Getenv("HFPIPE_CONTROLLER")
}

func (j *job) summaryFolder() results.Folder {
	return results.Folder{Dir: filepath.Join(j.setup.WorkDir, "results"), RunID: j.place.RunID}
}

// announce gives each execution a summary without trials, unless it has one, so that a fetch during the run knows the plan.
func (j *job) announce(ctx context.Context) error {
	_, err := j.writeSummaries(ctx, func(name string) bool {
		info, err := os.Lstat(j.out.Path(name))
		return err != nil || info.Size() == 0
	})
	return err
}

// summarize writes the evidence of each execution, and returns the names of the files. It reads the output as a fetch
// does, so the two agree, even if a second Job has written there.
func (j *job) summarize(ctx context.Context) ([]string, error) {
	recorded, err := j.readTries(ctx)
	if err != nil {
		return nil, err
	}
	local := j.summaryFolder()
	if err := j.copyLoose(local, recorded); err != nil {
		return nil, blameScratch(err)
	}
	unpacker := results.Unpacker{Open: j.folder().Open, Dest: local, Only: isEvidence, Warn: func(*fault.Error) {}}
	if err := j.out.Retry(ctx, func() error { return unpacker.Unpack(context.WithoutCancel(ctx), results.Trials(recorded)) }); err != nil {
		return nil, err
	}
	return j.writeSummaries(ctx, func(string) bool { return true })
}

// isEvidence reports whether a summary can depend on a member of a try. Other logs and artifacts are most of its bytes.
func isEvidence(name string) bool {
	if step, inStep := strings.CutPrefix(name, "steps/"); inStep {
		_, name, _ = strings.Cut(step, "/")
	}
	return !strings.Contains(name, "/") || name == "artifacts/manifest.json" || name == "agent/trajectory.json" || strings.HasPrefix(name, "verifier/")
}

// copyLoose copies the tries that the first release wrote, which lie in no archive.
func (j *job) copyLoose(to results.Folder, recorded []layout.Try) error {
	dirs := map[string]bool{}
	for _, try := range recorded {
		if try.Batch == "" {
			dirs[j.place.TriesDir()], dirs[try.Dir] = true, true
		}
	}
	delete(dirs, "")
	for dir := range dirs {
		if err := os.CopyFS(to.Path(dir), os.DirFS(j.out.Path(dir))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (j *job) writeSummaries(ctx context.Context, wanted func(name string) bool) (names []string, err error) {
	version, digests := j.ledger.Ran()
	maps.Copy(digests, j.digests)
	done := map[string]bool{}
	for _, g := range j.ledger.Groups {
		name := j.place.Summary(g.Execution)
		if done[name] || !wanted(name) {
			continue
		}
		done[name] = true
		summary, err := describe.Execution{
			Run: j.Run, Cell: g.Cell, Environment: j.setup.Environment, Images: j.images, Digests: digests,
			HarborVersion: cmp.Or(version, string(j.setup.Release)),
			Controller:    j.controller(),
		}.Summary(context.WithoutCancel(ctx), j.summaryFolder().Path(j.place.Results(g.Execution)), j.out.Redactor())
		if err == nil {
			err = j.out.Write(ctx, name, summary)
		}
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}
