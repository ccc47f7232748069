package store

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// minResumedBytes is the size of the smallest download that is worth keeping.
const minResumedBytes = 1 << 20

// downloads is a store for one Get, which keeps what it downloads in the cache until it is done.
// The bytes that it takes from there are verified like the others.
type downloads struct {
	objects.Store
	cache    usercache.Cache
	listed   []objects.Info
	kept     []string // keys in the cache
	replayed bool
}

func (s *Store) resuming() *downloads {
	d := &downloads{Store: s.objects}
	if _, local := s.objects.(objects.Spooler); !local {
		d.cache = usercache.Open(s.cacheDir)
	}
	return d
}

// List remembers the objects, whose size, time and tag tell a download from that of a predecessor.
func (d *downloads) List(ctx context.Context, folder string) (_ []objects.Info, err error) {
	d.listed, err = d.Store.List(ctx, folder)
	return d.listed, err
}

func (d *downloads) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	file, have := d.keep(key)
	if file == nil {
		return d.Store.Open(ctx, key)
	}
	d.replayed = d.replayed || have > 0
	return &download{file: file, have: have, keeping: true, openRest: func() (io.ReadCloser, error) {
		return d.OpenRange(ctx, key, have, objects.ToEnd)
	}}, nil
}

// keep returns the file for an object's bytes, and how many it has, or nil.
func (d *downloads) keep(key string) (*os.File, int64) {
	for _, object := range d.listed {
		if object.Key != key || object.Size < minResumedBytes {
			continue
		}
		name := fmt.Sprintln("download", d.URI(key), object.Size, object.Modified.UnixNano(), object.Tag)
		d.kept = append(d.kept, name)
		readOnly, have := d.cache.OpenFile(name)
		if readOnly == nil {
			return d.cache.CreateFile(name), 0
		}
		defer readOnly.Close()
		file, _ := os.OpenFile(readOnly.Name(), os.O_RDWR, 0) // nil is a miss
		return file, have
	}
	return nil, 0
}

// finish takes the outcome of the Get. Only a failure of the environment leaves something to continue.
func (d *downloads) finish(err error) error {
	if err != nil && fault.KindOf(err) != fault.Rejected {
		d.cache.Trim()
		return err
	}
	for _, name := range d.kept {
		d.cache.Remove(name)
	}
	if d.replayed && fault.CodeOf(err) == conflictCode {
		return fault.Env("download_damaged", "the download that was continued from the cache is damaged, and is now removed").
			WithHint("run the command again")
	}
	return err
}

// download reads the start of an object from file, and then the rest from the store, which it adds to file.
// Two processes may do so at once, since both write the same bytes at the same offsets.
type download struct {
	file         *os.File
	offset, have int64
	keeping      bool
	openRest     func() (io.ReadCloser, error)
	rest         io.ReadCloser
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.offset < d.have {
		n, err = d.file.ReadAt(p[:min(int64(len(p)), d.have-d.offset)], d.offset)
		d.offset += int64(n)
		return n, err
	}
	if d.rest == nil {
		if d.rest, err = d.openRest(); err != nil {
			return 0, err
		}
	}
	n, err = d.rest.Read(p)
	if d.keeping && d.offset+int64(n) <= usercache.MaxBytes {
		_, full := d.file.WriteAt(p[:n], d.offset)
		d.keeping = full == nil
	}
	d.offset += int64(n)
	return n, err
}

func (d *download) Close() error {
	if d.rest != nil {
		d.rest.Close()
	}
	return d.file.Close()
}
