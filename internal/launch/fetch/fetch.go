// Package fetch copies a run's output to a directory, and continues an earlier copy of the same run.
//
// A new directory is filled under a hidden name and renamed at the end; one that exists is filled in place.
// Either way a fetch that is cut short leaves what the next one needs to resume, and the summaries come last.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Volume is the part of [launch.Volumes] that a fetch reads.
type Volume interface {
	ListOutput(ctx context.Context, folder string) ([]objects.Info, error)
	OpenOutput(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
}

// Request asks for the results of a run.
type Request struct {
	Volume Volume
	Run    Identity
	Dest   string
	launch.Reporter
	// ReadTries reads the records among the output's files, and refuses those of another run.
	ReadTries func(ctx context.Context, open results.Opener, names []string) ([]layout.Try, error)
	// Select, if set, chooses among the trials.
	Select func([]results.Trial) ([]results.Trial, error)
	// Finish, if set, adds to the directory once all else is there.
	Finish func(ctx context.Context, dir string) error
}

// Result is what a fetch did.
type Result struct {
	Trials          int
	DownloadedBytes int64
	// Damage lists the archives that failed their digests. All other trials were fetched.
	Damage error
}

// Fetch brings r.Dest up to date.
func Fetch(ctx context.Context, r Request) (result Result, err error) {
	defer func() { err = cmp.Or(noRoom(r.Dest, err), err) }()
	files, err := r.Volume.ListOutput(ctx, layout.RunDir(r.Run.RunID))
	if err != nil {
		return result, err
	}
	dest, err := openDestination(r.Dest, r.Run)
	if err != nil {
		return result, err
	}
	defer dest.close()
	d := newDownloader(r.Volume, files, dest.stateDir())
	tries, err := r.ReadTries(ctx, d.openCached, Names(files))
	all := results.Trials(tries)
	trials := all
	if err == nil && r.Select != nil {
		trials, err = r.Select(slices.Clone(all))
	}
	if err != nil {
		if fault.KindOf(err) != fault.Environment {
			dest.discard()
		}
		return result, err
	}
	folder := results.Folder{Dir: dest.dir, RunID: r.Run.RunID}
	early, late := plainFiles(files, all, trials)
	if err := d.copyAll(ctx, early, folder, r.Reporter); err != nil {
		return result, err
	}
	unpacker := results.Unpacker{Open: d.archiveOpener(tries), Dest: folder, Warn: r.Warn, Progress: r.Progress("fetching the trials")}
	if err := unpacker.Unpack(ctx, trials); fault.CodeOf(err) == "archive_damaged" {
		result.Damage = err
	} else if err != nil {
		return result, err
	}
	if err := d.copyAll(ctx, late, folder, r.Reporter); err != nil {
		return result, err
	}
	if r.Finish != nil {
		if err := r.Finish(ctx, dest.dir); err != nil {
			return result, err
		}
	}
	result.Trials, result.DownloadedBytes = len(trials), d.downloaded.Load()
	return result, dest.commit()
}

// Names returns the names of a listing's files.
func Names(files []objects.Info) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Key
	}
	return names
}

// plainFiles returns the files that are copied as they are: all but the batches, and the loose files of trials that were
// not chosen, as the first release wrote them. Late are the summaries and markers, which make a folder look finished.
func plainFiles(files []objects.Info, all, chosen []results.Trial) (early, late []objects.Info) {
	wanted := map[string]bool{} // by the folder or the record of each loose try
	mark := func(trials []results.Trial, value bool) {
		for _, trial := range trials {
			for _, try := range trial.Tries {
				if try.Verdict == "" {
					wanted[try.Dir], wanted[try.Job.Try(try.TrialID, try.Try)] = value, value
				}
			}
		}
	}
	mark(all, false)
	mark(chosen, true)
	for _, file := range files {
		kind, _ := layout.Classify(file.Key)
		want, ofTry := true, false
		for name := file.Key; !ofTry && strings.Contains(name, "/"); name = path.Dir(name) {
			want, ofTry = wanted[name]
		}
		switch base := path.Base(file.Key); {
		case kind == layout.BatchRecord || kind == layout.Archive || ofTry && !want:
		case !ofTry && (base == layout.SummaryName || base == layout.CompletionName):
			late = append(late, file)
		default:
			early = append(early, file)
		}
	}
	return early, late
}

// noRoom returns nil unless this machine ran out of something. It names dest, where err may name a hidden directory.
func noRoom(dest string, err error) error {
	if !IsOutOfRoom(err) {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return fault.Env("io", "cannot write the results: %w", errno).At(dest).WithHint("make room and fetch again, which continues; or name another directory")
}

// IsOutOfRoom reports whether err says that this machine has no space, quota or descriptors left.
func IsOutOfRoom(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EMFILE, syscall.ENFILE}, errno)
}
