// Package inputdir keeps a Job's input package in a directory: exactly four regular files.
package inputdir

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// MaxLockBytes bounds a run lock, and a plan that holds one.
const MaxLockBytes = 1 << 30

var limits = map[string]int64{
	plan.ManifestName: manifest.MaxBytes, plan.RunLockName: MaxLockBytes, plan.SourceLockName: 64 << 10, plan.InputManifestName: 64 << 10,
}

// Read returns the files of dir, unverified. An entry with another name is listed, without its bytes.
func Read(dir string) (plan.Package, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, fault.Reject("not_found", "there is no input package here").At(dir).WithHint("hf-plan pack -o DIR writes one")
	} else if err != nil {
		return nil, err
	}
	files := plan.Package{}
	for _, entry := range entries {
		files[entry.Name()] = nil
		if limit, known := limits[entry.Name()]; known {
			if files[entry.Name()], err = readRegular(filepath.Join(fsys.Clean(dir), entry.Name()), limit); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

func readRegular(path string, limit int64) ([]byte, error) {
	f, err := fsys.OpenRegular(path)
	if errors.Is(err, fsys.ErrNotRegular) {
		return nil, fault.Reject("input_changed", "an input package holds only regular files").At(path)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.Size() > limit:
		return nil, fault.Reject("too_large", "it has %d bytes, and may have %d", info.Size(), limit).At(path)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, err
}

// Check reads dir and verifies it as [plan.Check] does. Its faults name paths below dir.
func Check(dir, inputDigest string) (*plan.Run, error) {
	files, err := Read(dir)
	if err != nil {
		return nil, err
	}
	run, err := plan.Check(files, inputDigest)
	var faults []*fault.Error
	if list, ok := errors.AsType[*fault.List](err); ok {
		faults = list.Faults
	} else if one, ok := errors.AsType[*fault.Error](err); ok {
		faults = append(faults, one)
	}
	for _, f := range faults {
		f.Path = filepath.Join(fsys.Clean(dir), f.Path)
	}
	return run, err
}

// Write creates dir with all of the files or none. It must be absent, empty, or hold this very package.
func Write(dir string, files plan.Package) error {
	if held, err := Read(dir); err == nil && maps.EqualFunc(held, files, bytes.Equal) {
		return nil
	}
	staged, err := stagedir.Begin(dir)
	if err != nil {
		return err
	}
	defer staged.Abort()
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(staged.Path(), name), data, 0o644); err != nil {
			return err
		}
	}
	return staged.Commit()
}
