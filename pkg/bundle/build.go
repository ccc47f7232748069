package bundle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/pack"
	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// BuildOptions say what goes into a bundle. The zero value takes everything, and refuses what a bundle cannot hold.
type BuildOptions struct {
	// Exclude holds patterns, in gitignore syntax, of what to leave out.
	Exclude []string
	// FollowLinks stores a copy of a symbolic link's target, which must lie inside the tree.
	FollowLinks bool
	// AllowKeys holds patterns of files that may contain a private key.
	AllowKeys []string
	// SecretEnv names environment variables whose values must not occur in any file,
	// beside those whose names mark them as secrets.
	SecretEnv []string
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
// the values of secret environment variables, and anything that changes while it reads.
type Builder struct {
	dir     string
	tar     io.Reader
	options BuildOptions
}

// FromDir returns a Builder of the files in dir.
func FromDir(dir string, options BuildOptions) *Builder { return &Builder{dir: dir, options: options} }

// FromTar returns a Builder of the tree that an uncompressed tar would unpack to. It can be used once.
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
func (b *Builder) Entries(ctx context.Context) (entries []Entry, _ error) {
	if err := b.read(ctx, nil, func(hashed []Entry) error { entries = hashed; return nil }); err != nil {
		return nil, err
	}
	return entries, nil
}

// Manifest returns the manifest that the bundle would have. It writes nothing.
func (b *Builder) Manifest(ctx context.Context) (*Manifest, error) {
	return b.writePayload(ctx, io.Discard)
}

func (b *Builder) writePayload(ctx context.Context, w io.Writer) (m *Manifest, _ error) {
	hash := sha256.New()
	var size byteCount
	out := frames.NewWriter(io.MultiWriter(hash, &size, w))
	err := b.read(ctx, out, func(entries []Entry) error {
		if err := out.Close(); err != nil {
			return err
		}
		m = newManifest(entries, int64(size), hex.EncodeToString(hash.Sum(nil)))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// read checks and hashes the tree, and compresses it unless out is nil.
// finish is one core's work, so it runs beside the second walk, which may still fail the build.
func (b *Builder) read(ctx context.Context, out *frames.Writer, finish func([]Entry) error) error {
	allowKeys, err := ignore.Parse(b.options.AllowKeys)
	if err != nil {
		return err
	}
	t, err := b.walk(ctx, false)
	if err != nil {
		return err
	}
	defer t.Close()
	if t.OverLimit {
		return t.Err()
	}
	if len(t.Entries) == 0 && t.Err() == nil {
		return fault.Reject("empty_tree", "there is nothing to bundle").At(b.dir).
			WithHint("a bundle needs at least one file or directory; check the path and the excludes")
	}
	entries, hashed := entriesOf(t)
	plan := pack.Cut(t)
	if refuseLongPaths(t, entries, plan.TarSize); t.OverLimit {
		return t.Err()
	}
	inspector := pack.NewInspector(t, secretscan.New(secretscan.FromEnviron(os.Environ(), b.options.SecretEnv)), allowKeys)
	if err := plan.Run(ctx, pack.Options{Hashed: hashed, Out: out, Inspector: inspector, Progress: b.options.Progress}); err != nil {
		return err
	}
	finished := make(chan error, 1)
	go func() { finished <- finish(entries) }()
	if t.Err() == nil { // after a refusal, what was refused would count as new
		err = t.Recheck(ctx)
	}
	inspector.RefuseSecrets(ctx)
	b.warn(t)
	return cmp.Or(err, t.Err(), <-finished)
}

// entriesOf returns the entries of a tree, and the function that fills in their hashes.
func entriesOf(t *tree.Tree) (_ []Entry, hashed func(int, [sha256.Size]byte)) {
	entries := make([]Entry, len(t.Entries))
	for i, e := range t.Entries {
		entries[i] = Entry{Path: e.Path, Dir: e.IsDir(), Executable: e.Executable(), Bytes: e.Size()}
	}
	return entries, func(index int, sum [sha256.Size]byte) { entries[index].SHA256 = sum }
}

func (b *Builder) walk(ctx context.Context, keepRefused bool) (*tree.Tree, error) {
	exclude, err := ignore.Parse(b.options.Exclude)
	if err != nil {
		return nil, err
	}
	options := tree.Options{Exclude: exclude, FollowLinks: b.options.FollowLinks, Output: b.options.Output, KeepRefused: keepRefused}
	if b.tar != nil {
		return tree.WalkTar(ctx, b.tar, options)
	}
	return tree.Walk(ctx, b.dir, options)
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
