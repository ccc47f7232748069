package bundle

import (
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"time"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// BuildOptions say what goes into a bundle. The zero value takes everything, and refuses what a bundle cannot hold.
type BuildOptions struct {
	// Exclude holds patterns, in gitignore syntax, of what to leave out.
	Exclude []string
	// FollowLinks stores a copy of a symbolic link's target, which must lie inside the tree.
	FollowLinks bool
	// AllowKeys holds patterns of files that may contain a private key, or something shaped like a token of a Git host.
	AllowKeys []string
	// SecretEnv names environment variables whose values must not occur in any file,
	// beside those whose names mark them as secrets.
	SecretEnv []string
	// NotSecret names variables whose values are no secret, whatever their names say. A Git credential is one in any case.
	NotSecret []string
	// Gitignore leaves out what Git would, .git included. It runs git. It and the next three are for a directory, not a tar.
	Gitignore bool
	// Only, if not empty, names the children of the directory that are taken.
	Only []string
	// Under, if set, is the name of a folder in which the tree is put. Patterns do not see it.
	Under string
	// Cache, if set, is a directory in which a build leaves what spares the next one work. It never changes the bundle,
	// and one that cannot be used only costs time.
	Cache string
	// Field, if set, is the field of a run manifest from which these options came. Hints then name its keys, not flags.
	Field string
	// Output is a file that the caller is writing. The build fails if it is part of the tree.
	Output fs.FileInfo
	// Warn, if set, is told of what is bundled but may be a mistake.
	Warn func(*fault.Error)
	// Progress, if set, is called from several goroutines with the bytes read so far.
	Progress func(done, total int64)
}

// Builder makes a bundle of one tree.
//
// It fails, with a [fault.List] of all it found, on links, special files, .git, names that are not in NFC, private keys,
// tokens of Git hosts, the values of secret environment variables, and anything that changes while it reads.
type Builder struct {
	dir     string
	tar     io.Reader
	options BuildOptions
	// settleTime is a field so that tests need not wait for it.
	settleTime time.Duration
}

// FromDir returns a Builder of the files in dir.
func FromDir(dir string, options BuildOptions) *Builder {
	return &Builder{dir: dir, options: options, settleTime: cache.SettleTime}
}

// FromTar returns a Builder of the tree that a tar would unpack to, which may be in gzip, bzip2 or zstd. It can be used once.
func FromTar(tar io.Reader, options BuildOptions) *Builder {
	return &Builder{tar: tar, options: options}
}

// Build is short for [FromDir] and [Builder.Stream]. With a nil stream, it only computes the manifest.
func Build(ctx context.Context, dir string, stream io.Writer, options BuildOptions) (*Manifest, error) {
	if stream == nil {
		return FromDir(dir, options).Manifest(ctx)
	}
	return FromDir(dir, options).Stream(ctx, stream)
}

// Entries returns the entries that the bundle would have. It compresses nothing.
func (b *Builder) Entries(ctx context.Context) ([]Entry, error) {
	run := b.begin()
	defer run.close()
	if err := run.build(ctx, nil); err != nil {
		return nil, err
	}
	return run.entries, nil
}

// Manifest returns the manifest that the bundle would have. It writes nothing but the cache.
func (b *Builder) Manifest(ctx context.Context) (*Manifest, error) {
	run := b.begin()
	defer run.close()
	return run.writePayload(ctx, &payloadWriter{rest: io.Discard})
}

// entriesOf returns the entries of a tree, and the function that fills in their hashes.
func entriesOf(t *tree.Tree) (_ []Entry, hashed func(int, [sha256.Size]byte)) {
	entries := make([]Entry, len(t.Entries))
	for i, e := range t.Entries {
		entries[i] = Entry{Path: e.Path, Dir: e.IsDir(), Executable: e.Executable(), Bytes: e.Size()}
	}
	return entries, func(index int, sum [sha256.Size]byte) { entries[index].SHA256 = sum }
}

// walk lists the tree, with the options that the builder does not decide taken from options.
func (b *Builder) walk(ctx context.Context, options tree.Options) (_ *tree.Tree, err error) {
	o := b.options
	if options.Exclude, err = ignore.Parse(o.Exclude); err != nil {
		return nil, err
	}
	options.FollowLinks, options.Output, options.Field = o.FollowLinks, o.Output, o.Field
	options.Only, options.Under = o.Only, o.Under
	switch {
	case b.tar == nil:
		return tree.Walk(ctx, b.dir, options)
	case o.Gitignore || len(o.Only) > 0 || o.Under != "":
		return nil, fault.Usage("a tar is bundled whole: Git's ignore rules and a selection of tasks need a directory").
			WithHint("unpack it first; git archive has left out the ignored files already")
	}
	return tree.WalkTar(ctx, b.tar, options)
}

func (b *Builder) warn(t *tree.Tree) {
	if b.options.Warn != nil {
		for _, warning := range t.Warnings() {
			b.options.Warn(warning)
		}
	}
}

// refuseLongPaths refuses a tree whose bundle no reader would take, although its files keep the limits.
func refuseLongPaths(t *tree.Tree, entries []Entry, tarSize int64) {
	if limit := rules.MaxTarBytes(t.TotalBytes, len(entries)); tarSize > limit {
		t.RefuseSize(rules.TooLarge("with paths this long, the tar", tarSize, limit))
	}
	// An entry takes at most six times its path, and less than a tar block beside it. Mostly that settles it.
	var bound int64
	for i := range entries {
		bound += 6*int64(len(entries[i].Path)) + ustar.BlockSize
	}
	if bound <= MaxManifestBytes {
		return
	}
	if size, _ := writeEntries(io.Discard, "", entries, ""); size+int64(frameworkSize) > MaxManifestBytes {
		t.RefuseSize(rules.TooLarge("with paths this long, the manifest", size+int64(frameworkSize), MaxManifestBytes))
	}
}
