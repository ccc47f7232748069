// Package output is the only way to a Job's output. It masks the secrets in all that passes, and writes each file
// from start to end under its final name, which is all that a Bucket mount allows.
package output

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// Dir is the output. Names are relative to it and separated by /. All but [Dir.AlsoMask] may be called side by side.
type Dir struct {
	root     string
	secrets  []string
	redactor *redact.Redactor
	warn     func(*fault.Error)
	masked   atomic.Int64
}

// New returns the output at root, which need not exist yet.
func New(root string, secrets []string, warn func(*fault.Error)) *Dir {
	return &Dir{root: fsys.Clean(root), secrets: secrets, redactor: redact.New(secrets...), warn: warn}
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

// Unused returns name, or a variant of it if that is taken: Harbor makes its names unique within one call only.
func (d *Dir) Unused(name string) string {
	free := name
	for n := 2; ; n++ {
		if _, err := os.Lstat(d.Path(free)); err != nil {
			return free
		}
		free = fmt.Sprintf("%s-%d", name, n)
	}
}

// WriteJSON stores a record.
func (d *Dir) WriteJSON(name string, record any) error {
	data, err := canonical.MarshalLine(record)
	if err != nil {
		return err
	}
	return d.Write(name, data)
}

// Rewrite is for a record that holds no secret and promises nothing of other files: it neither masks nor syncs.
func (d *Dir) Rewrite(name string, record any) error {
	data, err := canonical.MarshalLine(record)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(d.Path(name)), dirMode)
	}
	if err == nil {
		err = os.WriteFile(d.Path(name), data, fileMode)
	}
	return blame(err)
}

// Write stores a file.
func (d *Dir) Write(name string, data []byte) error {
	return d.store(name, fileMode, bytes.NewReader(data))
}

// store makes the file durable, because a record written after it promises that it is whole.
// A failure leaves no file.
func (d *Dir) store(name string, mode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(d.Path(name)), dirMode); err != nil {
		return blame(err)
	}
	file, err := os.OpenFile(d.Path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return blame(err)
	}
	// Masking is the only thing that can make what is written differ from what was read.
	var read, written maphash.Hash
	written.SetSeed(read.Seed())
	masker := d.redactor.Writer(io.MultiWriter(file, &written))
	_, err = io.Copy(masker, io.TeeReader(content, &read))
	if err == nil {
		err = masker.Close()
	}
	if err == nil {
		if err = file.Sync(); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
			err = nil
		}
	}
	if read.Sum64() != written.Sum64() && err == nil {
		d.masked.Add(1)
		d.Warn(fault.Reject("secret_masked", "held a secret, which is masked in this copy").At(name).
			WithHint("the task or the agent saw that value; replace it if you do not trust them"))
	}
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
	}
	return blame(err)
}
