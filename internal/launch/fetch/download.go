package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const downloadsInFlight = 8

// downloader copies single files of an output. Each costs one request, or none if it is there already.
type downloader struct {
	volume     Volume
	listed     map[string]objects.Info
	state      string
	downloaded atomic.Int64
}

func newDownloader(volume Volume, files []objects.Info, state string) *downloader {
	d := &downloader{listed: make(map[string]objects.Info, len(files)), state: state}
	d.volume = meteredVolume{volume, func(n int64) { d.downloaded.Add(n) }}
	for _, file := range files {
		d.listed[file.Key] = file
	}
	return d
}

type meteredVolume struct {
	Volume
	report meter.Func
}

func (v meteredVolume) OpenOutput(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	r, err := v.Volume.OpenOutput(ctx, name, offset)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{meter.Reader(r, v.report), r}, nil
}

func (d *downloader) cachePath(name string) string {
	return filepath.Join(d.state, recordsName, canonical.SHA256([]byte(name))[:32])
}

// openCached is a [results.Opener] for records.
func (d *downloader) openCached(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := d.update(ctx, d.listed[name], d.cachePath(name), d.volume); err != nil {
		return nil, notExist(err)
	}
	return os.Open(d.cachePath(name))
}

// cache is the volume of the records that openCached has copied.
type cache struct{ *downloader }

func (c cache) OpenOutput(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(c.cachePath(name))
	if err == nil {
		_, err = file.Seek(offset, io.SeekStart)
	}
	return file, err
}

type opener interface {
	OpenOutput(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
}

// isCurrent reports whether path is a copy of the file as it was listed. [downloader.update] gives a copy the file's date.
func isCurrent(path string, file objects.Info) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Size() == file.Size && info.ModTime().UnixMicro() == file.Modified.UnixMicro()
}

// update makes path a copy of file. The bytes gather in a part file, which the next fetch continues if this one is cut.
func (d *downloader) update(ctx context.Context, file objects.Info, path string, from opener) error {
	if isCurrent(path, file) {
		return nil
	}
	part, offset, err := d.openPart(canonical.SHA256(fmt.Append(nil, file.Key, file.Size, file.Modified.UnixNano())))
	if err != nil {
		return err
	}
	defer part.Close()
	if offset < file.Size {
		r, err := from.OpenOutput(ctx, file.Key, offset)
		if err != nil {
			return err
		}
		defer r.Close()
		if _, err := io.Copy(part, r); err != nil {
			return err
		}
	}
	if err := errors.Join(part.Close(), os.Chtimes(part.Name(), file.Modified, file.Modified)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.Rename(part.Name(), path)
}

// openPart returns a part file, open for appending, and its size.
func (d *downloader) openPart(name string) (*os.File, int64, error) {
	dir := filepath.Join(d.state, partsName)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, 0, err
	}
	part, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, 0, err
	}
	size, err := part.Seek(0, io.SeekEnd)
	return part, size, err
}

// copyAll copies files into a folder. One whose name the store or this disk refuses is left out with a warning.
func (d *downloader) copyAll(ctx context.Context, files []objects.Info, folder results.Folder, to launch.Reporter) error {
	var total int64
	var done atomic.Int64
	for _, file := range files {
		total += file.Size
	}
	progress := to.Progress("fetching")
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsInFlight)
	for _, twins := range byFoldedName(files) {
		group.Go(func() error {
			for i, file := range twins {
				err := d.copyOne(ctx, file, folder, twins[:i])
				if isBadName(err) {
					to.Warn(fault.Reject("file_not_fetched", "was not fetched: %w", causeOf(err)).At(file.Key).WithHint("it stays in the run's output"))
				} else if err != nil && !errors.Is(err, objects.ErrNotFound) { // a running Job may remove a file
					return err
				}
				progress(done.Add(file.Size), total)
			}
			return nil
		})
	}
	return group.Wait()
}

var (
	errSameFile = errors.New("this disk takes it for a file whose name differs only by case")
	errReserved = errors.New("its name leads out of the results")
)

func (d *downloader) copyOne(ctx context.Context, file objects.Info, folder results.Folder, earlierTwins []objects.Info) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path := folder.Path(file.Key)
	if name, err := filepath.Rel(folder.Dir, path); err != nil || !filepath.IsLocal(name) || strings.HasPrefix(strings.ToLower(name), stateName) {
		return errReserved
	}
	for _, twin := range earlierTwins {
		ours, _ := os.Lstat(path)
		if theirs, err := os.Lstat(folder.Path(twin.Key)); err == nil && ours != nil && os.SameFile(ours, theirs) {
			return errSameFile
		}
	}
	if isCurrent(d.cachePath(file.Key), file) {
		return d.update(ctx, file, path, cache{d})
	}
	return d.update(ctx, file, path, d.volume)
}

// byFoldedName groups the files whose names differ only by case.
func byFoldedName(files []objects.Info) (groups [][]objects.Info) {
	place := make(map[string]int, len(files))
	for _, file := range files {
		folded := strings.ToLower(file.Key)
		if _, seen := place[folded]; !seen {
			place[folded], groups = len(groups), append(groups, nil)
		}
		groups[place[folded]] = append(groups[place[folded]], file)
	}
	return groups
}

func isBadName(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errors.Is(err, errSameFile) || errors.Is(err, errReserved) || fault.CodeOf(err) == "key_invalid" ||
		slices.Contains([]syscall.Errno{syscall.EILSEQ, syscall.ENAMETOOLONG, syscall.ENOTDIR, syscall.EISDIR, syscall.EEXIST}, errno)
}

// causeOf drops the name of a part file from a system's error.
func causeOf(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// notExist gives a missing file the error that a [results.Opener] owes.
func notExist(err error) error {
	if errors.Is(err, objects.ErrNotFound) {
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return err
}
