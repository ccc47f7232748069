package bundle

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Stream writes the bundle stream to w, which gets no byte before every check has held.
// The manifest must come first, so the payload waits in the cache, or else in an unlinked file in TMPDIR.
func (b *Builder) Stream(ctx context.Context, w io.Writer) (*Manifest, error) {
	spool, err := fsys.NewSpool()
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	run := b.begin()
	defer run.close()
	payload := &payloadWriter{rest: spool}
	m, err := run.writePayload(ctx, payload)
	if err != nil {
		return nil, err
	}
	err = writeStream(w, m, func() error {
		if err := payload.copyCached(ctx, w); err != nil {
			return err
		}
		return spool.Drain(ctx, w)
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Save writes a bundle directory, durably and whole or not at all. dest must be absent or empty, and outside the tree.
func (b *Builder) Save(ctx context.Context, dest string) (m *Manifest, err error) {
	if b.tar == nil && liesIn(fsys.Clean(dest), b.dir) {
		return nil, fault.Reject("output_inside", "the output would lie inside the tree that is bundled").At(dest).
			WithHint("write it outside %s", fault.Quote(b.dir))
	}
	staged, err := stagedir.Begin(dest)
	if err != nil {
		return nil, err
	}
	defer staged.Abort()
	run := b.begin()
	defer run.close()
	err = writeDurably(staged.Path(), PayloadName, dest, func(w io.Writer) error {
		m, err = run.writePayload(ctx, &payloadWriter{rest: w, wantsAll: true})
		return err
	})
	if err == nil {
		err = writeDurably(staged.Path(), ManifestName, dest, func(w io.Writer) error {
			_, err := m.WriteTo(w)
			return err
		})
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = staged.CommitDurably()
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// liesIn reports whether path, which need not exist, is dir or below it.
func liesIn(path, dir string) bool {
	root, err := os.Stat(dir)
	if err != nil {
		return false
	}
	existing, err := fsys.Resolve(path)
	for ; err != nil && path != filepath.Dir(path); existing, err = fsys.Resolve(path) {
		path = filepath.Dir(path)
	}
	for ; ; existing = filepath.Dir(existing) {
		if info, err := os.Stat(existing); err == nil && os.SameFile(info, root) {
			return true
		}
		if existing == filepath.Dir(existing) {
			return false
		}
	}
}

// writeDurably creates dir/name. Its errors name dest, since dir is hidden and about to go.
func writeDurably(dir, name, dest string, write func(io.Writer) error) error {
	f, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return cannotWrite(dest, name, err)
	}
	defer f.Close()
	if err = write(f); err == nil {
		err = cmp.Or(f.Sync(), f.Close())
	}
	if failed, ok := err.(*os.PathError); ok { //nolint:errorlint // a wrapped one is not about f
		return cannotWrite(dest, name, failed.Err)
	}
	return err
}
