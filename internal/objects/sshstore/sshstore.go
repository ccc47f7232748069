// Package sshstore is a directory store on another machine, reached through [sshlink].
//
// A Put sends the difference from a similar object that this machine sent before, and resumes after a lost connection,
// also in a later process. The host publishes an object only once it has the hash that the sender announced.
package sshstore

import (
	"context"
	"errors"
	"io"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Store is an [objects.Store].
type Store struct {
	session *sshlink.Session
	dir     string // absolute, or starting with ~/
}

// sessions has one [sshlink.Session] for each login. A store has no Close, so its connection ends with the process.
var sessions sync.Map

// New returns the store at ssh://[USER@]HOST[:PORT]/PATH. It makes no connection.
// The agent lies under the host's default root, so that the store holds nothing but objects.
func New(location string, policy retry.Policy) (*Store, error) {
	address, err := sshlink.ParseAddress(location)
	if err != nil {
		return nil, err
	}
	if _, dir, _ := strings.Cut(strings.TrimPrefix(location, "ssh://"), "/"); strings.Trim(dir, "/") == "" {
		return nil, fault.Usage("an SSH store needs a directory").At(location).WithHint("add /PATH, or /~/PATH for one in the home")
	}
	dir := address.Root
	address.Root = sshlink.DefaultRoot
	session, _ := sessions.LoadOrStore(address, &sshlink.Session{Address: address, Retry: policy})
	return On(session.(*sshlink.Session), dir), nil
}

// On returns the store in a directory of a session's host.
func On(session *sshlink.Session, dir string) *Store { return &Store{session, dir} }

// URI implements [objects.Store].
func (s *Store) URI(key string) string { return s.session.At(path.Join(s.dir, key)) }

func (s *Store) object(key string) object { return object{s.dir, key} }

// translate restores the causes on which callers branch, which cross the link as codes.
func (s *Store) translate(err error, key string) error {
	if err == nil {
		return nil
	}
	switch fault.CodeOf(err) {
	case codeAbsent:
		return objects.NotFound(s.URI(key))
	case codeExists:
		return objects.Exists(s.URI(key))
	}
	return err
}

// ProvePrivate implements [objects.Store]. The files are owner-only, as in any directory store.
func (s *Store) ProvePrivate(ctx context.Context, create bool) error {
	if !create {
		return ctx.Err()
	}
	_, err := createCall.Ask(ctx, s.session, s.object(""))
	return err
}

// Stat implements [objects.Store].
func (s *Store) Stat(ctx context.Context, key string) (objects.Info, error) {
	info, err := statCall.Ask(ctx, s.session, s.object(key))
	return info, s.translate(err, key)
}

// List implements [objects.Store].
func (s *Store) List(ctx context.Context, folder string) ([]objects.Info, error) {
	found, err := listCall.Ask(ctx, s.session, s.object(folder))
	if err != nil {
		return nil, err
	}
	for _, info := range found {
		if !isBelow(info.Key, folder) { // callers make paths of keys, and tasks have run on that machine
			return nil, fault.Reject("key_invalid", "the host lists %q, which is not in this folder", info.Key).At(s.URI(folder))
		}
	}
	return found, nil
}

func isBelow(key, folder string) bool {
	return filepath.IsLocal(key) && path.Clean(key) == key && (folder == "" || strings.HasPrefix(key, folder+"/"))
}

// Delete implements [objects.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	_, err := deleteCall.Ask(ctx, s.session, s.object(key))
	return err
}

// Holds implements [objects.Checksummer]: the host hashes the object.
func (s *Store) Holds(ctx context.Context, key string, c objects.Content) (bool, error) {
	same, err := holdsCall.Ask(ctx, s.session, expected{s.object(key), c.Size, c.SHA256})
	return same, s.translate(err, key)
}

// Open implements [objects.Store].
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return s.OpenRange(ctx, key, 0, objects.ToEnd)
}

// OpenRange implements [objects.Store]. After a lost connection it goes on from the last byte that it delivered.
func (s *Store) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	opened := make(chan error, 1)
	answer := func(err error) {
		select {
		case opened <- err:
		default:
		}
	}
	go func() {
		var got meter.Count
		out := io.MultiWriter(meter.Func(func(int64) { answer(nil) }), w, &got)
		err := s.session.Resume(ctx, func() int64 { return int64(got) }, func(link *sshlink.Link) error {
			rest := stretch{s.object(key), offset + int64(got), length}
			if length != objects.ToEnd {
				rest.Length -= int64(got)
			}
			_, err := readCall.Call(ctx, link, rest, nil, out)
			return err
		})
		err = s.translate(err, key)
		answer(err)
		w.CloseWithError(err)
	}()
	if err := <-opened; err != nil {
		cancel()
		return nil, err
	}
	return download{r, cancel}, nil
}

type download struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (d download) Close() error {
	d.cancel()
	return d.PipeReader.Close()
}

// SendDelta implements [objects.DeltaSender]. It leaves out the index, since a download from this store is compressed anyway.
func (s *Store) SendDelta(ctx context.Context, d objects.Delta) (published bool, err error) {
	if err = s.Put(ctx, d.Payload.Key, d.Payload.Content); err == nil {
		err = s.Put(ctx, d.Manifest.Key, d.Manifest.Content)
	}
	if errors.Is(err, objects.ErrExists) { // a rival or a remnant, which the caller judges
		return false, nil
	}
	return err == nil, err
}
