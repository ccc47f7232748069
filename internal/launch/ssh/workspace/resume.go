package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/remote/anongit"
)

// begunName is a file in .git that holds the commit of a first checkout, for as long as that is unfinished.
// It is written only where nothing of the user's could later be taken for a leftover.
const begunName = "hfpipe-checkout"

// checkOutFirst runs the steps that give the workspace its first HEAD, at commit.
// Git refuses to overwrite even the files of its own checkout that was cut short, so those are taken back first.
func (c checkout) checkOutFirst(ctx context.Context, commit string, steps [][]string) error {
	root, err := os.OpenRoot(c.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	marker := filepath.Join(c.gitDir(), begunName)
	if begun, _ := os.ReadFile(marker); len(begun) > 0 {
		if err := c.takeBack(ctx, root, string(begun)); err != nil {
			return err
		}
		os.Remove(marker)
	}
	free, err := c.isFreeFor(ctx, root, commit)
	if err == nil && free {
		err = os.WriteFile(marker, []byte(commit), 0o600)
	}
	if err == nil {
		err = c.run(ctx, steps...)
	}
	if err == nil {
		os.Remove(marker)
	}
	return err
}

func (c checkout) indexLock() string { return filepath.Join(c.gitDir(), "index.lock") }

// isFreeFor reports whether no file of the commit is there yet, and nobody has used the index.
func (c checkout) isFreeFor(ctx context.Context, root *os.Root, commit string) (bool, error) {
	staged, err := c.git(ctx, "ls-files")
	if _, unlocked := os.Lstat(c.indexLock()); err != nil || staged != "" || unlocked == nil {
		return false, err
	}
	paths, _, err := c.filesOf(ctx, commit)
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, err := root.Lstat(path)
		return err == nil
	}), err
}

// filesOf returns the paths of a commit's files and links, and their blobs.
func (c checkout) filesOf(ctx context.Context, commit string) (paths, blobs []string, _ error) {
	listing, err := c.git(ctx, "ls-tree", "-r", "-z", "--end-of-options", commit)
	for line := range strings.SplitSeq(listing, "\x00") {
		about, path, _ := strings.Cut(line, "\t")
		if _, id, isBlob := strings.Cut(about, " blob "); isBlob {
			paths, blobs = append(paths, path), append(blobs, id)
		}
	}
	return paths, blobs, err
}

// takeBack removes each file that holds the commit's bytes, or only their start. One with any other byte stays.
func (c checkout) takeBack(ctx context.Context, root *os.Root, commit string) error {
	os.Remove(c.indexLock())
	if err := c.run(ctx, []string{"read-tree", "--empty"}); err != nil {
		return err
	}
	paths, blobs, err := c.filesOf(ctx, commit)
	if err != nil {
		return err
	}
	return c.session.Run(ctx, anongit.Call{
		GitDir: c.gitDir(), Args: []string{"cat-file", "--batch=%(objectsize)", "--buffer"}, Stdin: strings.NewReader(strings.Join(blobs, "\n")),
		Read: func(out io.Reader) error { return removeWritten(root, paths, bufio.NewReader(out)) },
	})
}

// removeWritten takes the blob of each path from the output of git cat-file.
func removeWritten(root *os.Root, paths []string, blobs *bufio.Reader) error {
	for _, path := range paths {
		blob := &io.LimitedReader{R: blobs}
		if _, err := fmt.Fscanln(blobs, &blob.N); err != nil {
			return err
		}
		if holdsStartOf(root, path, blob) {
			if err := root.Remove(path); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(io.Discard, blobs, blob.N+1); err != nil { // a newline follows
			return err
		}
	}
	return nil
}

func holdsStartOf(root *os.Root, path string, blob io.Reader) bool {
	info, err := root.Lstat(path)
	if err != nil {
		return false
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := root.Readlink(path)
		return err == nil && startsWith(blob, strings.NewReader(target))
	}
	if !info.Mode().IsRegular() {
		return false
	}
	file, err := root.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return startsWith(blob, file)
}

func startsWith(whole, start io.Reader) bool {
	var ours, theirs [16 << 10]byte
	for {
		n, err := start.Read(ours[:])
		if _, short := io.ReadFull(whole, theirs[:n]); short != nil || !bytes.Equal(ours[:n], theirs[:n]) {
			return false
		}
		if err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
