// Package s3store keeps objects in an S3 bucket.
//
// A write looks first and is conditional as well, since some servers ignore the condition.
// It ends with the server's SHA-256 of the object, or else with a download. minio-go makes one attempt at each request,
// and package retry decides about the next.
package s3store

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Store is an [objects.Store].
type Store struct {
	bucket, prefix string
	client         *minio.Core
	credentials    *credentials.Credentials
	anonymous      *http.Client
	retry          retry.Policy
	guarded        atomic.Bool // privacy was asked for, so each Put probes its own key too
}

// New returns the store at s3://BUCKET[/PREFIX], with the endpoint, region and credentials that the AWS tools would use.
func New(location string, getenv func(string) string, policy retry.Policy) (*Store, error) {
	bucket, prefix, err := parseLocation(location)
	if err != nil {
		return nil, err
	}
	config, err := loadConfig(getenv)
	if err != nil {
		return nil, err
	}
	transport := policy.Transport(nil)
	s := &Store{bucket: bucket, prefix: prefix, credentials: credentials.New(&provider{config: config}), retry: policy}
	s.anonymous = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	s.client, err = minio.NewCore(config.endpoint.Host, &minio.Options{
		Creds: s.credentials, Secure: config.endpoint.Scheme == "https", Region: config.region,
		Transport: reportingTransport{transport}, MaxRetries: 1,
	})
	if err != nil {
		return nil, fault.Usage("the S3 endpoint is unusable: %w", err)
	}
	return s, nil
}

// parseLocation never echoes the location, into which someone may have put a password.
func parseLocation(location string) (bucket, prefix string, err error) {
	rest, ok := strings.CutPrefix(location, "s3://")
	bucket, prefix, _ = strings.Cut(strings.TrimRight(rest, "/"), "/")
	if !ok || strings.Contains(bucket, ":") || s3utils.CheckValidBucketName(bucket) != nil || prefix != "" && objects.CheckKey(prefix) != nil {
		return "", "", fault.Usage("the store is not s3://BUCKET or s3://BUCKET/PREFIX with a valid bucket name and prefix").
			WithHint("a server's address goes into AWS_ENDPOINT_URL, and keys into AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return bucket, prefix, nil
}

// URI implements [objects.Store].
func (s *Store) URI(key string) string { return "s3://" + path.Join(s.bucket, s.prefix, key) }

// name returns the bucket's name for a key. It cleans nothing, so whatever List finds can be deleted.
func (s *Store) name(key string) string {
	if s.prefix == "" {
		return key
	}
	return s.prefix + "/" + key
}

// Stat implements [objects.Store].
func (s *Store) Stat(ctx context.Context, key string) (objects.Info, error) {
	info, err := s.head(ctx, key)
	return objects.Info{Key: key, Size: info.Size, Modified: info.LastModified, Tag: info.ETag}, err
}

func (s *Store) head(ctx context.Context, key string) (info minio.ObjectInfo, err error) {
	err = s.call(ctx, key, func(ctx context.Context) error {
		info, err = s.client.StatObject(ctx, s.bucket, s.name(key), minio.StatObjectOptions{Checksum: true})
		return err
	})
	return info, err
}

// Open implements [objects.Store].
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return s.OpenRange(ctx, key, 0, objects.ToEnd)
}

// OpenRange implements [objects.Store]. A download that breaks resumes where it was, and only on the same object.
func (s *Store) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var first minio.ObjectInfo
	r, err := s.retry.Resume(ctx, func(done int64) (body io.ReadCloser, err error) {
		var opts minio.GetObjectOptions
		if wanted := (retry.Range{Offset: offset, Length: length}).Header(done); wanted != "" {
			opts.Set("Range", wanted)
		}
		var info minio.ObjectInfo
		var header http.Header
		err = s.attempt(ctx, key, func(ctx context.Context) error {
			body, info, header, err = s.client.GetObject(ctx, s.bucket, s.name(key), opts)
			return err
		})
		switch {
		case errors.Is(err, errPastEnd) && done == 0:
			return http.NoBody, nil
		case err != nil:
			return nil, err
		case done == 0:
			first = info
		}
		if info.ETag != first.ETag {
			err = fault.Env("store_changed", "the object was replaced during its download").At(s.URI(key)).WithHint("run the command again")
		} else if header.Get("Content-Range") == "" && offset+done > 0 { // the server ignored the range
			_, err = io.CopyN(io.Discard, body, min(offset+done, info.Size))
		}
		if err != nil {
			body.Close()
			return nil, err
		}
		return body, nil
	})
	if err != nil {
		return nil, err
	}
	return objects.Limit(r, length), nil
}

// List implements [objects.Store].
func (s *Store) List(ctx context.Context, folder string) ([]objects.Info, error) {
	found, err := s.list(ctx, folder, -1)
	if errors.Is(err, errNoBucket) {
		return nil, nil
	}
	slices.SortFunc(found, func(a, b objects.Info) int { return strings.Compare(a.Key, b.Key) })
	return found, err
}

// list stops at limit objects, unless that is negative.
func (s *Store) list(ctx context.Context, folder string, limit int) (found []objects.Info, err error) {
	opts := minio.ListObjectsOptions{Prefix: s.name(""), Recursive: true, MaxKeys: max(limit, 0)}
	if folder != "" {
		opts.Prefix += folder + "/"
	}
	err = s.call(ctx, folder, func(ctx context.Context) error {
		found = nil
		for object := range s.client.ListObjectsIter(ctx, s.bucket, opts) {
			if object.Err != nil {
				return object.Err
			}
			if strings.HasSuffix(object.Key, "/") && object.Size == 0 { // a web console's folder
				continue
			}
			found = append(found, objects.Info{Key: strings.TrimPrefix(object.Key, s.name("")), Size: object.Size, Modified: object.LastModified, Tag: object.ETag})
			if len(found) == limit {
				break
			}
		}
		return ctx.Err() // a cancelled listing just ends, and must not pass for a whole one
	})
	return found, err
}

// Delete implements [objects.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	err := s.call(ctx, key, func(ctx context.Context) error {
		return s.client.RemoveObject(ctx, s.bucket, s.name(key), minio.RemoveObjectOptions{})
	})
	if errors.Is(err, objects.ErrNotFound) {
		return nil
	}
	return err
}
