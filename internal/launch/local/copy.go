package local

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// CopyVolumes brings every folder that the requests mount from the run's store into the store of the machine that runs them.
// Input packages go first, since they keep the bundles from being collected. The Job verifies all of it again.
func CopyVolumes(ctx context.Context, run *launch.Run, to objects.Store, requests []plan.Job) error {
	if err := to.ProvePrivate(ctx, true); err != nil {
		return err
	}
	c := copier{run, to}
	var inputs, bundles []string
	for _, request := range requests {
		for _, volume := range request.Volumes {
			if strings.HasPrefix(volume.Prefix, storepath.Bundles) {
				bundles = append(bundles, volume.Prefix)
			} else if volume.Prefix != "" {
				inputs = append(inputs, volume.Prefix)
			}
		}
	}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(inputs))) {
		if err := c.copyFolder(ctx, folder); err != nil {
			return err
		}
	}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(bundles))) {
		if err := c.copyBundle(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}

type copier struct {
	run *launch.Run
	to  objects.Store
}

func (c copier) copyFolder(ctx context.Context, folder string) error {
	files, err := c.run.Store.List(ctx, folder)
	if err == nil && len(files) == 0 {
		return objects.NotFound(c.run.Store.URI(folder))
	}
	for i := 0; err == nil && i < len(files); i++ {
		err = c.with(ctx, files[i].Key, func(content objects.Content) error { return c.ensure(ctx, files[i].Key, content) })
	}
	return err
}

// copyBundle keeps a store's write order: a manifest implies its payload.
func (c copier) copyBundle(ctx context.Context, folder string) error {
	manifestKey, payloadKey := path.Join(folder, bundle.ManifestName), path.Join(folder, bundle.PayloadName)
	return c.with(ctx, manifestKey, func(manifest objects.Content) error {
		if _, err := c.to.Stat(ctx, manifestKey); err == nil {
			if err := c.ensure(ctx, manifestKey, manifest); err != nil {
				return err
			}
			if _, err := c.to.Stat(ctx, payloadKey); err == nil {
				return nil
			}
		}
		parsed, err := bundle.ParseManifest(manifest.Reader())
		if err != nil {
			return err
		}
		return c.with(ctx, payloadKey, func(payload objects.Content) error {
			if payload.SHA256 != parsed.Summary.PayloadSHA256 {
				return fault.Reject("store_conflict", "the payload is not the one that its manifest names").At(c.run.Store.URI(payloadKey)).
					WithHint("hf-stage gc --discard removes a damaged bundle; then submit again")
			}
			payload.Progress = c.run.Progress("copying the bundle to " + c.to.URI(""))
			if err := c.ensure(ctx, payloadKey, payload); err != nil {
				return err
			}
			return c.ensure(ctx, manifestKey, manifest)
		})
	})
}

func (c copier) ensure(ctx context.Context, key string, content objects.Content) error {
	err := c.to.Put(ctx, key, content)
	if errors.Is(err, objects.ErrExists) {
		err = objects.Confirm(ctx, c.to, key, content)
	}
	if errors.Is(err, objects.ErrDiffers) {
		return fault.Reject("store_conflict", "the machine's copy differs from the store's: it is damaged, or another encoding of the same files").
			At(c.to.URI(path.Dir(key))).WithHint("remove that folder once no Job there uses it, and submit again")
	}
	return err
}

// with passes an object of the run's store to use. One that is not a file of this machine is downloaded first.
func (c copier) with(ctx context.Context, key string, use func(objects.Content) error) error {
	r, err := c.run.Store.Open(ctx, key)
	if err != nil {
		return err
	}
	defer r.Close()
	hash := sha256.New()
	sink := io.Writer(hash)
	data, isFile := r.(io.ReaderAt)
	if !isFile {
		spool, err := objects.NewSpool(c.to)
		if err != nil {
			return err
		}
		defer spool.Close()
		progress, done := c.run.Progress("fetching "+path.Base(key)), int64(0)
		data, sink = spool, io.MultiWriter(hash, spool, meter.Func(func(n int64) { done += n; progress(done, 0) }))
	}
	size, err := io.Copy(sink, r)
	if err != nil {
		return err
	}
	return use(objects.Content{Data: data, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))})
}
