// Command release packs what `make install` and `make dist` ship. Unlike the system's tar, it writes the same bytes everywhere.
//
//	release toolkit ARCH FLAG... the Job toolkit of this checkout, built with those flags of go build, to stdout
//	release archive NAME DIR     DIR as a tar.gz whose top folder is NAME, to stdout
//	release checksums FILE...    their hashes in the format of sha256sum, to stdout
package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// stamp is the time of every file. GNU tar warns of the epoch itself.
var stamp = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) >= 2 && args[0] == "toolkit":
		var checkout string
		if checkout, err = os.Getwd(); err == nil {
			err = toolpack.Build(context.Background(), os.Stdout, checkout, args[1], args[2:]...)
		}
	case len(args) == 3 && args[0] == "archive":
		err = archive(os.Stdout, args[1], os.DirFS(args[2]))
	case len(args) > 1 && args[0] == "checksums":
		err = checksums(os.Stdout, args[1:])
	default:
		err = errors.New("usage: release toolkit ARCH [FLAG...] | archive NAME DIR | checksums FILE")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

// archive keeps of a file's metadata only whether it is executable.
func archive(w io.Writer, top string, tree fs.FS) error {
	compressed := gzip.NewWriter(w)
	out := tar.NewWriter(compressed)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path.Join(top, name) + "/", Mode: 0o755, ModTime: stamp})
		}
		info, err := fs.Stat(tree, name)
		if err != nil {
			return err
		}
		header := tar.Header{Name: path.Join(top, name), Mode: 0o644, Size: info.Size(), ModTime: stamp}
		if info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
		data, err := fs.ReadFile(tree, name)
		if err := errors.Join(err, out.WriteHeader(&header)); err != nil {
			return err
		}
		_, err = out.Write(data)
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(out.Close(), compressed.Close())
}

func checksums(w io.Writer, files []string) error {
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%s  %s\n", canonical.SHA256(data), filepath.Base(file)); err != nil {
			return err
		}
	}
	return nil
}
