// Package output is the only way to a Job's output. It masks the secrets in all text that passes, and writes each file
// from start to end under its final name, which is all that a Bucket mount allows.
package output

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	dirMode  = 0o700
	fileMode = 0o600

	// A read or write is tried again for patience times the first delay: 400 seconds, which outlasts the Hub's rate window of
	// five minutes. The delay doubles up to maxBackoff times the first.
	patience, maxBackoff = 400, 30
	// triesWhenStopping is how often it is tried once the Job has been told to stop.
	triesWhenStopping = 3
)

// File is a new file of the output.
type File interface {
	io.WriteCloser
	Sync() error
}

// Dir is the output. Names are relative to it and separated by /. It is safe for concurrent use.
type Dir struct {
	// Delay is the wait before a failed write is tried again.
	Delay time.Duration
	// Create makes a file. Tests replace it with one that fails.
	Create func(path string) (File, error)

	root     string
	secrets  []string
	redactor atomic.Pointer[redact.Redactor]
	warn     func(*fault.Error)
	masked   atomic.Int64
}

// New returns the output at root, which need not exist yet.
func New(root string, secrets []string, warn func(*fault.Error)) *Dir {
	d := &Dir{Create: create, root: fsys.Clean(root), secrets: secrets, warn: warn}
	d.redactor.Store(redact.New(secrets...))
	return d
}

func create(path string) (File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
}

// Path returns where name lies on this machine.
func (d *Dir) Path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func blame(err error) error {
	if err == nil {
		return nil
	}
	return fault.Env("output_failed", "cannot use the output: %w", err)
}

// List returns the entries of a folder, and none if it is not there.
func (d *Dir) List(name string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, blame(err)
}

// Remove removes a file or a tree, if it is there.
func (d *Dir) Remove(name string) error { return blame(os.RemoveAll(d.Path(name))) }

// Rewrite is for a record that holds no secret, promises nothing of other files and is soon written again:
// it does not mask, sync or try twice.
func (d *Dir) Rewrite(name string, record any) error {
	data, err := canonical.MarshalLine(record)
	if err == nil {
		err = os.WriteFile(d.Path(name), data, fileMode)
	}
	return blame(err)
}

// WriteJSON stores a record whose text has been through [Dir.Clean]. A second mask could hit an id or a digest.
func (d *Dir) WriteJSON(ctx context.Context, name string, record any) error {
	data, err := canonical.MarshalLine(record)
	if err != nil {
		return err
	}
	return d.Store(ctx, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write stores a file, masked.
func (d *Dir) Write(ctx context.Context, name string, data []byte) error {
	return d.storeMasked(ctx, name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

// Copy stores a regular file of this machine, masked. It is no error if there is none.
func (d *Dir) Copy(ctx context.Context, from, name string) error {
	file, err := fsys.OpenRegular(from)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fsys.ErrNotRegular) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return d.storeMasked(ctx, name, io.NewSectionReader(file, 0, info.Size()))
}

func (d *Dir) storeMasked(ctx context.Context, name string, content *io.SectionReader) error {
	masked := false
	err := d.Store(ctx, name, func(w io.Writer) (err error) {
		masked, err = results.CopyMasked(w, io.NewSectionReader(content, 0, content.Size()), d.Redactor())
		return err
	})
	if err == nil && masked {
		d.Warn(results.SecretMasked(name))
	}
	return err
}

// Store makes a file durable with what fill writes, unmasked, because a record written after it promises that it is
// whole. After a failure that may pass it starts the file again. A failure leaves no file.
func (d *Dir) Store(ctx context.Context, name string, fill func(io.Writer) error) error {
	return blame(d.Retry(ctx, func() error { return d.storeOnce(d.Path(name), fill) }))
}

// Retry calls use, which reads or writes the output, until it succeeds or fails in a way that waiting has not mended.
func (d *Dir) Retry(ctx context.Context, use func() error) error {
	for tries, waited, factor := 1, 0, 1; ; tries++ {
		err := use()
		if err == nil || !mayPass(err) || waited >= patience || ctx.Err() != nil && tries >= triesWhenStopping {
			return err
		}
		wait := time.Duration(factor) * d.Delay
		d.Warn(fault.Env("retry", "cannot use the output: %w; trying again in %s", err, wait))
		_ = retry.Sleep(ctx, wait) // a Job that is stopping tries again at once
		waited, factor = waited+factor, min(2*factor, maxBackoff)
	}
}

func (d *Dir) storeOnce(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	file, err := d.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(file, 256<<10)
	if err = fill(buffer); err == nil {
		err = buffer.Flush()
	}
	if err == nil {
		if err = file.Sync(); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
			err = nil
		}
	}
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(path)
	}
	return err
}

// IsFull reports whether err says that a disk has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// mayPass reports whether waiting can mend a failure. A mount reports most of its troubles as EIO.
func mayPass(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	lasting := []syscall.Errno{syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.ENOTDIR, syscall.EISDIR, syscall.EEXIST, syscall.ELOOP, syscall.ENAMETOOLONG}
	return ok && !IsFull(err) && !slices.Contains(lasting, errno)
}
