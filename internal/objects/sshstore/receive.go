package sshstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/delta"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// PartPrefix starts the name, in a store's directory, of what has arrived of an upload.
	PartPrefix = ".tmp/part-"
	// partLife is how long an upload that was cut can be resumed.
	partLife = 7 * 24 * time.Hour
)

// openPart returns the locked file of an upload. It waits for any other receiver of the same bytes,
// such as the agent of a connection that is just being noticed as lost.
func openPart(c call, want expected) (*os.File, error) {
	name := c.store.URI(PartPrefix + canonical.SHA256([]byte(want.Object.Key + "\x00" + want.SHA256))[:32])
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	for {
		file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := fsys.Lock(file); err != nil {
			file.Close()
			return nil, err
		}
		locked, _ := file.Stat()
		if named, err := os.Stat(name); err == nil && os.SameFile(locked, named) {
			return file, nil
		}
		file.Close() // the other receiver has finished with it
	}
}

func removeOldParts(c call) {
	dir, prefix := filepath.Split(c.store.URI(PartPrefix))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), prefix) && time.Since(info.ModTime()) > partLife {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func checkAbsent(ctx context.Context, c call, key string) error {
	_, err := c.store.Stat(ctx, key)
	if err == nil {
		return objects.ErrExists
	} else if errors.Is(err, objects.ErrNotFound) {
		return nil
	}
	return err
}

func answerOffer(ctx context.Context, c call, o offer) (order putOrder, _ error) {
	if err := checkAbsent(ctx, c, o.Want.Object.Key); err != nil {
		return order, err
	}
	removeOldParts(c)
	part, err := openPart(c, o.Want)
	if err != nil {
		return order, err
	}
	defer part.Close()
	if order.From, err = part.Seek(0, io.SeekEnd); err != nil {
		return order, err
	}
	for _, key := range o.Bases {
		if _, err := c.store.Stat(ctx, key); err == nil {
			order.Base = key
			break
		}
	}
	return order, nil
}

// receive applies a patch and publishes the result. It keeps the part only if the upload was cut.
func receive(ctx context.Context, c call, order putOrder, encoders []delta.Encoder) error {
	want := order.Want
	part, err := openPart(c, want)
	if err != nil {
		return err
	}
	defer part.Close()
	upload := &watchedReader{Reader: c.Reader}
	if err = checkAbsent(ctx, c, want.Object.Key); err == nil {
		err = complete(part, c.store.URI(order.Base), order, upload, encoders)
	}
	if err == nil {
		err = c.store.Put(ctx, want.Object.Key, objects.Content{Data: part, Size: want.Size, SHA256: want.SHA256})
	}
	if err != nil && (upload.cut || ctx.Err() != nil) {
		return err
	}
	os.Remove(part.Name())
	if err != nil && fault.CodeOf(err) == "changed" {
		return fmt.Errorf("%w: the result has another hash", delta.ErrRefused)
	}
	return err
}

// complete appends what the patch describes to the first order.From bytes of part.
func complete(part *os.File, basePath string, order putOrder, patch io.Reader, encoders []delta.Encoder) error {
	base := io.NewSectionReader(strings.NewReader(""), 0, 0)
	if file, err := fsys.OpenRegular(basePath); err == nil { // without it, a patch that needs it is refused
		defer file.Close()
		size, _ := file.Seek(0, io.SeekEnd)
		base = io.NewSectionReader(file, 0, size)
	}
	if err := part.Truncate(order.From); err != nil {
		return err
	}
	return delta.Apply(io.NewOffsetWriter(part, order.From), base, patch, order.Want.Size-order.From, encoders)
}

// watchedReader tells a connection that was cut from a patch that is damaged.
type watchedReader struct {
	io.Reader
	cut bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.cut = r.cut || err != nil && err != io.EOF // only a bare EOF is an end
	return n, err
}
