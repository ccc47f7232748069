package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Copy stores a file or a tree of Harbor's. Containers write there, so links and special files are left out,
// and so is what a container's user kept to itself.
func (d *Dir) Copy(from, name string) error {
	return filepath.WalkDir(from, func(source string, entry fs.DirEntry, err error) error {
		target := path.Join(name, d.redactor.String(filepath.ToSlash(source[len(from):])))
		switch {
		case err != nil:
		case entry.IsDir():
			return nil
		case entry.Type().IsRegular():
			err = d.copyFile(source, target)
		default:
			d.leftOut(target, "it is a link or a special file")
		}
		if failed, ok := errors.AsType[*fs.PathError](err); ok && isOfOneFile(failed, source) {
			d.leftOut(target, failed.Err.Error())
			return nil
		}
		return err
	})
}

// isOfOneFile reports whether err says nothing about the other files.
func isOfOneFile(err *fs.PathError, source string) bool {
	return errors.Is(err, syscall.ENAMETOOLONG) || err.Path == source && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist))
}

func (d *Dir) copyFile(source, target string) error {
	file, err := openRegular(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return d.store(target, fileMode|info.Mode()&0o100, file)
}

func (d *Dir) leftOut(name, reason string) {
	d.Warn(fault.Env("file_left_out", "was not copied: %s", reason).At(name))
}

// ReadRecord parses a file of Harbor's or of the output. It takes a regular file only:
// a task's container may have written into the directory.
func ReadRecord[T any](dir, name string, parse func([]byte) (T, error)) (record T, err error) {
	file, err := openRegular(filepath.Join(dir, name))
	if err != nil {
		return record, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, harbor.MaxResultBytes+1))
	if err != nil {
		return record, err
	}
	if len(data) > harbor.MaxResultBytes {
		return record, errors.New("it is larger than 64 MiB")
	}
	return parse(data)
}

func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.Join(err, errors.New("it is not a regular file"))
	}
	return file, nil
}
