package results

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Unpacker lays trials out in a folder: the try that counts under results/, the others beside their call, and a record
// of each under trials/. It skips what the folder already has, so it continues an earlier, partial or interrupted fetch.
type Unpacker struct {
	Open Opener
	Dest Folder
	// Warn is told of each file that stays in its archive. It and Progress are called one at a time.
	Warn func(*fault.Error)
	// Progress, if set, is told how many bytes of the archives have been unpacked.
	Progress func(done, total int64)
	// Only, if set, chooses the members of each try, as a [Visitor] names them. Such a folder is not for Harbor.
	Only func(name string) bool

	mu          sync.Mutex
	done, total int64
	damage      fault.List
	files       map[*layout.Try]string // where each try's record goes
}

// Unpack brings the folder up to date with the trials, and makes each execution's folder a Harbor job.
// Tries that lie loose in the output are the caller's to copy first.
//
// A damaged archive costs only its own tries: the rest are unpacked, and the error is then a list of archive_damaged.
func (u *Unpacker) Unpack(ctx context.Context, trials []Trial) error {
	had, err := u.Dest.Read(ctx, "")
	if err != nil {
		return err
	}
	missing, err := u.reconcile(had, u.place(trials))
	if err != nil {
		return err
	}
	if err := u.extract(ctx, missing); err != nil {
		return err
	}
	if u.Only == nil {
		if err := u.Dest.WriteHarborJobs(ctx); err != nil {
			return err
		}
	}
	return u.damage.Err()
}

// place returns a copy of each try that came from a batch, with the folder that it gets.
func (u *Unpacker) place(trials []Trial) (placed []*layout.Try) {
	u.files = map[*layout.Try]string{}
	taken := map[string]bool{}
	for _, trial := range trials {
		for i, try := range trial.Tries {
			if try.Verdict == "" || try.Files == nil && try.Dir != "" || try.Files != nil && try.Files.Archive == "" {
				continue
			}
			if try.Files != nil {
				parent := path.Join(try.Job.Call(try.JobAttempt, cmp.Or(try.Call, "reused")), layout.JobDirName)
				if trial.Counted == &trial.Tries[i] {
					parent = try.Job.Results(try.ExecutionID)
				}
				try.Dir = path.Join(parent, try.Files.Name)
				if taken[strings.ToLower(try.Dir)] { // Harbor's names are unique within one of its jobs only
					try.Dir += "-" + canonical.SHA256([]byte(try.Job.Try(try.TrialID, i+1)))[:8]
				}
				taken[strings.ToLower(try.Dir)] = true
			}
			u.files[&try] = try.Job.Try(try.TrialID, i+1)
			placed = append(placed, &try)
		}
	}
	return placed
}

// reconcile removes the tries that have changed place, as after retry --failed, and returns those to extract.
func (u *Unpacker) reconcile(had []layout.Try, wanted []*layout.Try) (missing []*layout.Try, err error) {
	type place struct{ trial, dir, digest string }
	present, chosen := map[place]bool{}, map[string]bool{}
	for _, t := range wanted {
		present[place{t.TrialID, t.Dir, digestOf(t)}], chosen[t.TrialID] = false, true
	}
	for _, t := range had {
		at := place{t.TrialID, t.Dir, digestOf(&t)}
		if _, stays := present[at]; stays {
			info, err := os.Lstat(u.Dest.Path(t.Dir))
			present[at] = err == nil && info.IsDir()
		} else if chosen[t.TrialID] && t.Files != nil && t.Dir != "" {
			if err := os.RemoveAll(u.Dest.Path(t.Dir)); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range wanted {
		if t.Files != nil && !present[place{t.TrialID, t.Dir, digestOf(t)}] {
			missing, u.total = append(missing, t), u.total+t.Files.Bytes
		} else if err := u.record(t); err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func (u *Unpacker) extract(ctx context.Context, tries []*layout.Try) error {
	if len(tries) == 0 {
		return nil
	}
	if err := os.MkdirAll(u.Dest.Dir, 0o777); err != nil {
		return err
	}
	drafts, err := stagedir.NewScratch(u.Dest.Dir, ".hfpipe-unpack-")
	if err != nil {
		return err
	}
	defer drafts.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsInFlight)
	for _, tries := range byArchive(tries) {
		group.Go(func() error {
			decoder, err := newDecoder()
			if err != nil {
				return err
			}
			defer decoder.Close()
			return u.noteDamage(eachFrame(ctx, u.Open, tries, func(t *layout.Try, frame io.Reader) error {
				return u.noteDamage(u.extractTry(decoder, frame, t, drafts.Path()))
			}))
		})
	}
	return group.Wait()
}

func (u *Unpacker) noteDamage(err error) error {
	f, ok := errors.AsType[*fault.Error](err)
	if !ok || !isDamage(f) {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if !slices.ContainsFunc(u.damage.Faults, func(known *fault.Error) bool { return known.Error() == f.Error() }) {
		u.damage.Add(f)
	}
	return nil
}

func (u *Unpacker) extractTry(decoder *zstd.Decoder, frame io.Reader, t *layout.Try, drafts string) error {
	e := extractor{dir: filepath.Join(drafts, canonical.SHA256([]byte(u.files[t]))[:16]), links: map[string]string{}}
	if err := os.Mkdir(e.dir, 0o777); err != nil {
		return err
	}
	err := walkFrame(decoder, frame, t.Files, func(name string, header *tar.Header, content io.Reader) error {
		if u.Only != nil && !u.Only(name) {
			return nil
		}
		return e.visit(name, header, content)
	})
	if err != nil {
		return err
	}
	target := u.Dest.Path(t.Dir)
	if err := cmp.Or(e.makeLinks(), os.MkdirAll(filepath.Dir(target), 0o777), os.RemoveAll(target)); err != nil {
		return err
	}
	if err := os.Rename(e.dir, target); err != nil {
		return err
	}
	if err := u.record(t); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, file := range e.skipped {
		u.Warn(fault.Reject("file_not_unpacked", "was not unpacked: %w", file.reason).At(filepath.Join(target, file.name)).
			WithHint("it stays in %s, which tar --zstd reads", t.Files.Archive))
	}
	if u.done += t.Files.Bytes; u.Progress != nil {
		u.Progress(u.done, u.total)
	}
	return nil
}

func (u *Unpacker) record(t *layout.Try) error {
	data, err := canonical.MarshalLine(t)
	if err != nil {
		return err
	}
	return update(u.Dest.Path(u.files[t]), data)
}

// update writes a file unless it already has that content.
func update(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}
