package bundle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/pack"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// buildRun is one build. It lasts until the payload is written out, since that may lie in the cache.
type buildRun struct {
	*Builder
	secrets []secretscan.Secret
	store   usercache.Cache
	session *cache.Session // nil without a cache

	entries  []Entry
	manifest *Manifest
	checksum cache.Checksum // of the payload
}

func (b *Builder) begin() *buildRun {
	o := b.options
	run := &buildRun{Builder: b, secrets: secretscan.FromEnviron(os.Environ(), o.SecretEnv)}
	run.secrets = secretscan.Without(run.secrets, o.NotSecret)
	if o.Cache == "" || b.tar == nil && liesIn(fsys.Clean(o.Cache), b.dir) { // a cache in the tree would change it
		return run
	}
	run.store = usercache.Open(o.Cache)
	if dir, err := fsys.Resolve(b.dir); err == nil && b.tar == nil && run.store.Enabled() {
		var values []string
		for _, secret := range run.secrets {
			values = append(values, secret.Value)
		}
		run.session = cache.Open(run.store, fmt.Sprintf("%q %q %q %q %t %t", dir, o.Exclude, o.Only, o.Under, o.FollowLinks, o.Gitignore), values)
	}
	return run
}

func (run *buildRun) close() {
	if run.session != nil {
		run.session.Close()
	}
}

func (run *buildRun) writePayload(ctx context.Context, payload *payloadWriter) (*Manifest, error) {
	payload.session = run.session
	if err := run.build(ctx, payload); err != nil {
		return nil, err
	}
	cache.MarkBuilt(run.store, run.manifest.Summary.ManifestSHA256, run.checksum)
	return run.manifest, nil
}

// build checks and hashes the tree, and compresses it unless payload is nil.
func (run *buildRun) build(ctx context.Context, payload *payloadWriter) error {
	allowKeys, err := ignore.Parse(run.options.AllowKeys)
	if err != nil {
		return err
	}
	walking := tree.Options{Cache: run.session, SettleTime: run.settleTime}
	if run.options.Gitignore {
		walking.Git = tree.ListGitFiles
	}
	t, err := run.walk(ctx, walking)
	if err != nil {
		return err
	}
	defer t.Close()
	if t.OverLimit {
		return t.Err()
	}
	if len(t.Entries) == 0 && t.Err() == nil {
		return fault.Reject("empty_tree", "there is nothing to bundle").At(run.dir).
			WithHint("a bundle needs at least one file or directory; check the path and the excludes")
	}
	options := pack.Options{Inspector: pack.NewInspector(t, secretscan.New(run.secrets), allowKeys), Progress: run.options.Progress}
	run.entries, options.Hashed = entriesOf(t)
	plan := pack.Cut(t)
	if refuseLongPaths(t, run.entries, plan.TarSize); t.OverLimit {
		return t.Err()
	}
	if run.session != nil {
		if options.Reuse, err = plan.Recall(ctx, options, payload != nil); err != nil {
			return err
		}
	}
	finish, err := run.pack(ctx, plan, options, payload)
	if err != nil {
		return err
	}
	// finish is single-threaded, so it runs concurrently with the recheck, which may still fail the build.
	finished := make(chan error, 1)
	go func() { finished <- finish() }()
	if t.Err() == nil { // after a refusal, what was refused would count as new
		err = t.Recheck(ctx)
	}
	options.Inspector.Report(ctx)
	run.warn(t)
	if err = cmp.Or(err, t.Err(), <-finished); err == nil && options.Reuse != nil {
		options.Reuse.Commit(run.summary())
	}
	return err
}

// pack reads what the cache does not spare, and returns the step that completes the payload and the manifest.
func (run *buildRun) pack(ctx context.Context, plan *pack.Plan, options pack.Options, payload *payloadWriter) (finish func() error, _ error) {
	if payload == nil {
		return func() error { return nil }, plan.Run(ctx, options)
	}
	if summary, count, ok := options.Reuse.Unchanged(); ok {
		run.manifest, run.checksum = cachedManifest(run.entries, summary), summary.PayloadChecksum
		return func() error { return payload.takeCached(ctx, count) }, nil
	}
	hash, checksum := sha256.New(), cache.NewChecksum()
	var size meter.Count
	sinks := []io.Writer{hash, &size, payload}
	if run.store.Enabled() {
		sinks = append(sinks, checksum)
	}
	options.Out = frames.NewWriter(io.MultiWriter(sinks...))
	return func() error {
		if err := options.Out.Close(); err != nil {
			return err
		}
		run.manifest = newManifest(run.entries, int64(size), hex.EncodeToString(hash.Sum(nil)))
		run.checksum = cache.Checksum(checksum.Sum(nil))
		return nil
	}, plan.Run(ctx, options)
}

// summary returns what the cache keeps of the bundle, if there is one.
func (run *buildRun) summary() cache.Summary {
	m := run.manifest
	if m == nil {
		return cache.Summary{}
	}
	raw := func(text string) cache.Key {
		sum, _ := hex.DecodeString(strings.TrimPrefix(text, canonical.DigestPrefix))
		return cache.Key(sum)
	}
	return cache.Summary{
		ContentDigest: raw(m.Summary.ContentDigest), ManifestSHA256: raw(m.Summary.ManifestSHA256), PayloadSHA256: raw(m.Summary.PayloadSHA256),
		ManifestBytes: m.size, PayloadBytes: m.Summary.PayloadBytes, PayloadChecksum: run.checksum,
	}
}

func cachedManifest(entries []Entry, s cache.Summary) *Manifest {
	m := &Manifest{Entries: entries, size: s.ManifestBytes, Summary: Summary{
		ContentDigest:  canonical.DigestPrefix + hex.EncodeToString(s.ContentDigest[:]),
		ManifestSHA256: hex.EncodeToString(s.ManifestSHA256[:]),
		PayloadSHA256:  hex.EncodeToString(s.PayloadSHA256[:]),
		PayloadBytes:   s.PayloadBytes,
	}}
	for i := range entries {
		m.Summary.count(&entries[i])
	}
	return m
}

// payloadWriter takes a payload frame by frame. It leaves the frames in the cache for as long as that takes them,
// and writes the others to rest, so that no frame is written twice.
type payloadWriter struct {
	rest     io.Writer
	wantsAll bool // rest gets the cached frames too
	session  *cache.Session

	written int
	cached  int // how many of the first frames rest lacks
}

func (p *payloadWriter) Write(frame []byte) (int, error) {
	position := p.written
	p.written++
	if p.session != nil && p.session.Keep(position, frame) && p.cached == position && !p.wantsAll {
		p.cached++
		return len(frame), nil
	}
	return p.rest.Write(frame)
}

// takeCached stands for writing a whole payload, which the cache holds in count frames.
func (p *payloadWriter) takeCached(ctx context.Context, count int) error {
	if p.cached = count; p.wantsAll {
		return p.copyCached(ctx, p.rest)
	}
	return nil
}

func (p *payloadWriter) copyCached(ctx context.Context, w io.Writer) error {
	return p.session.Copy(ctx, w, p.cached)
}
