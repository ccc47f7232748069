package hub

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/xet"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// BucketScheme starts the URI of a bucket.
const BucketScheme = "hf://buckets/"

// Bucket is one bucket, which may not exist.
type Bucket struct {
	client *Client
	id     string

	mu    sync.Mutex
	grant casGrant
}

// Bucket returns the bucket NAMESPACE/NAME.
func (c *Client) Bucket(id string) (*Bucket, error) {
	if err := CheckBucketID(id); err != nil {
		return nil, err
	}
	return &Bucket{client: c, id: id}, nil
}

// CheckBucketID refuses what is not NAMESPACE/NAME. It does not echo id, which may be a URL with a password.
func CheckBucketID(id string) error {
	if namespace, name, _ := strings.Cut(id, "/"); !ValidName(namespace) || !ValidName(name) {
		return fault.Usage("a bucket is %sNAMESPACE/NAME, each of letters, digits, '-', '_' and '.'", BucketScheme).
			WithHint("for example %sacme/jobs-artifacts; a folder inside a bucket cannot be a store", BucketScheme)
	}
	return nil
}

// URI returns the bucket's hf:// address.
func (b *Bucket) URI() string { return BucketScheme + b.id }

func (b *Bucket) route(rest string) string { return "/api/buckets/" + b.id + rest }

type bucketInfo struct {
	ID      string `json:"id"`
	Private *bool  `json:"private"`
}

func (i *bucketInfo) complete() bool { return i.ID != "" || i.Private != nil }

// ProvePrivate fails unless the Hub says that the bucket is private.
// A missing bucket is created, private, with create; without, the cause is [ErrNotFound].
func (b *Bucket) ProvePrivate(ctx context.Context, create bool) error {
	var info bucketInfo
	err := b.client.call(ctx, http.MethodGet, b.route(""), nil, &info)
	if create && errors.Is(err, ErrNotFound) {
		// Whatever creation answers, only the bucket's own record says what it is now: another writer may have been first.
		created := b.client.call(ctx, http.MethodPost, b.route(""), map[string]bool{"private": true}, nil)
		err = b.client.call(ctx, http.MethodGet, b.route(""), nil, &info)
		if errors.Is(err, ErrNotFound) {
			if created != nil && !errors.Is(created, ErrNotFound) && statusOf(created) != http.StatusConflict {
				return created
			}
			return fault.Env("hub_forbidden", "the bucket cannot be created, or this token cannot see it").At(b.URI()).
				WithHint("check the namespace, and use a token that may write to it")
		}
	}
	const hint = "make it private in its settings on the Hub, or name another bucket"
	switch {
	case err != nil:
		return err
	case info.Private == nil:
		return fault.Reject("store_public", "the Hub does not say whether the bucket is private").At(b.URI()).WithHint(hint)
	case !*info.Private:
		return fault.Reject("store_public", "the bucket is public").At(b.URI()).WithHint(hint)
	}
	return nil
}

// File is what the Hub knows of a file. It keeps no SHA-256.
type File struct {
	Type       string    `json:"type"`
	Path       string    `json:"path"`
	Size       int64     `json:"size"`
	XetHash    string    `json:"xetHash"`
	MTime      time.Time `json:"mtime"`      // the uploader's claim
	UploadedAt time.Time `json:"uploadedAt"` // either time may be zero
}

// List returns the files at any depth below folder ("" for all), sorted by path.
func (b *Bucket) List(ctx context.Context, folder string) ([]File, error) {
	path, prefix := b.route("/tree"), ""
	if folder != "" {
		prefix = folder + "/"
		path += "/" + escape(prefix)
	}
	files, err := allPages[File](ctx, b.client, path+"?recursive=true")
	files = slices.DeleteFunc(files, func(f File) bool { return f.Type != "file" || !strings.HasPrefix(f.Path, prefix) })
	slices.SortStableFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path }), err
}

// escape makes one path segment, leaving nothing raw that a server might read as syntax.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Stat describes a file, or fails with [ErrNotFound].
func (b *Bucket) Stat(ctx context.Context, path string) (File, error) {
	var files []File
	if err := b.client.call(ctx, http.MethodPost, b.route("/paths-info"), map[string][]string{"paths": {path}}, &files); err != nil {
		return File{}, err
	}
	for _, file := range files {
		if file.Type == "file" && file.Path == path {
			return file, nil
		}
	}
	return File{}, fault.Reject("not_found", "%w", ErrNotFound).At(b.URI() + "/" + path)
}

type change struct {
	Type    string `json:"type"`
	Path    string `json:"path"`
	XetHash string `json:"xetHash,omitempty"`
	MTime   int64  `json:"mtime,omitempty"`
}

// Add points path at uploaded content, in place of whatever is there: a bucket has no conditional write.
// Before each resend it calls stillWanted, and stops on its error.
func (b *Bucket) Add(ctx context.Context, path string, content xet.Hash, stillWanted func() error) error {
	resend := false
	return b.client.config.Retry.Do(ctx, func() error {
		if resend {
			if err := stillWanted(); err != nil {
				return err
			}
		}
		resend = true
		return b.apply(ctx, change{Type: "addFile", Path: path, XetHash: content.String(), MTime: time.Now().UnixMilli()})
	})
}

// Delete removes a file. An absent one is no error.
func (b *Bucket) Delete(ctx context.Context, path string) error {
	return b.client.config.Retry.Do(ctx, func() error {
		err := b.apply(ctx, change{Type: "deleteFile", Path: path})
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if fault.CodeOf(err) == codeNotApplied {
			if _, err := b.Stat(ctx, path); errors.Is(err, ErrNotFound) {
				return nil
			}
		}
		return err
	})
}

const codeNotApplied = "hub_not_applied"

// apply sends a batch of one change, once. A status of 200 does not yet mean that it took effect.
func (b *Bucket) apply(ctx context.Context, c change) error {
	line, err := json.Marshal(c)
	if err != nil {
		return err
	}
	req, err := b.client.request(ctx, http.MethodPost, b.route("/batch"), "application/x-ndjson", append(line, '\n'))
	if err != nil {
		return err
	}
	var answer struct {
		Success bool
		Failed  []struct{ Error string }
	}
	header, err := b.client.exchange(req, &answer)
	switch {
	case statusOf(err) == http.StatusUnprocessableEntity:
		return fault.Env(codeNotApplied, "%w", err).At(b.URI() + "/" + c.Path)
	case err != nil || answer.Success && len(answer.Failed) == 0:
		return err
	}
	reason := "no reason given"
	if len(answer.Failed) > 0 {
		reason = answer.Failed[0].Error
	}
	return retry.Again(fault.Env(codeNotApplied, "the Hub did not apply %s: %.400q%s", c.Type, reason, retry.RequestID(header)).
		At(b.URI() + "/" + c.Path))
}
