package s3store

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// An upload that is cut loses only its parts in flight, so those are at most a sixth of it where S3's smallest part allows.
const (
	minPartBytes     = 5 << 20
	maxPartBytes     = 16 << 20
	wantedParts      = 32
	maxPartsInFlight = 4
	partsPerInFlight = 6
	maxWholeBytes    = 2 * minPartBytes

	listingPage = 1000
)

func partBytes(size int64) int64 { return min(max(size/wantedParts, minPartBytes), maxPartBytes) }

// part is a range of the content, with its hash.
type part struct {
	offset, size int64
	sum          []byte
}

func (p part) checksum() string { return base64.StdEncoding.EncodeToString(p.sum) }

func hashParts(ctx context.Context, c objects.Content, each int64) ([]part, error) {
	parts := make([]part, (c.Size+each-1)/each)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxPartsInFlight)
	for i := range parts {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			offset, hash := int64(i)*each, sha256.New()
			size := min(each, c.Size-offset)
			_, err := io.Copy(hash, io.NewSectionReader(c.Data, offset, size))
			parts[i] = part{offset, size, hash.Sum(nil)}
			return err
		})
	}
	return parts, group.Wait()
}

// composite returns S3's checksum of an object that went up in parts: the hash of their hashes, and their count.
func composite(parts []part) string {
	hash := sha256.New()
	for _, p := range parts {
		hash.Write(p.sum)
	}
	return fmt.Sprintf("%s-%d", base64.StdEncoding.EncodeToString(hash.Sum(nil)), len(parts))
}

// sendParts continues an unfinished upload of the same bytes, or else starts one. After a failure its parts stay for the next attempt.
func (u *upload) sendParts(ctx context.Context) (string, error) {
	parts, err := hashParts(ctx, u.content, partBytes(u.content.Size))
	if err != nil {
		return "", err
	}
	id, stored := u.findUnfinished(ctx, parts)
	err = u.finish(ctx, id, parts, stored)
	if id != "" && fault.CodeOf(err) == refusedCode { // a collector has aborted it, or a rival has replaced a part
		u.sent.Store(0)
		err = u.finish(ctx, "", parts, nil)
	}
	if err == nil || errors.Is(err, objects.ErrExists) {
		// The key is taken, so no upload to it can complete: this frees the parts that other writers left.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = u.client.RemoveIncompleteUpload(ctx, u.bucket, u.name(u.key))
	}
	return composite(parts), err
}

// findUnfinished returns the upload of our key that has the most parts, all of them ours, and their ETags by number.
// It finds none if the writer may not list uploads.
func (u *upload) findUnfinished(ctx context.Context, parts []part) (id string, stored map[int]string) {
	uploads, _ := u.listUploads(ctx, u.name(u.key))
	for _, candidate := range uploads {
		if candidate.Key != u.key {
			continue
		}
		listed, _ := u.listParts(ctx, candidate)
		if etags := u.ownParts(listed, parts); len(etags) > len(stored) {
			id, stored = candidate.Tag, etags
		}
	}
	return id, stored
}

func (u *upload) ownParts(listed []minio.ObjectPart, parts []part) map[int]string {
	etags := map[int]string{}
	for _, p := range listed {
		if p.PartNumber < 1 || p.PartNumber > len(parts) || !u.isOwn(p, parts[p.PartNumber-1]) {
			return nil
		}
		etags[p.PartNumber] = strings.Trim(p.ETag, `"`)
	}
	return etags
}

// isOwn goes by the ETag, which is a part's MD5, on a server that keeps no SHA-256. There the whole is read back in the end.
func (u *upload) isOwn(stored minio.ObjectPart, ours part) bool {
	if stored.ChecksumSHA256 != "" {
		return stored.ChecksumSHA256 == ours.checksum()
	}
	hash := md5.New()
	_, err := io.Copy(hash, io.NewSectionReader(u.content.Data, ours.offset, ours.size))
	return err == nil && strings.Trim(stored.ETag, `"`) == hex.EncodeToString(hash.Sum(nil))
}

// finish sends the parts that the upload id lacks, and completes it. An empty id starts a new upload.
func (u *upload) finish(ctx context.Context, id string, parts []part, stored map[int]string) (err error) {
	if id == "" {
		err = u.call(ctx, u.key, func(ctx context.Context) (err error) {
			opts := minio.PutObjectOptions{UserMetadata: map[string]string{"X-Amz-Checksum-Algorithm": "SHA256"}}
			id, err = u.client.NewMultipartUpload(ctx, u.bucket, u.name(u.key), opts)
			return err
		})
		if err != nil {
			return err
		}
	}
	done := make([]minio.CompletePart, len(parts))
	group, partCtx := errgroup.WithContext(ctx)
	group.SetLimit(min(max(len(parts)/partsPerInFlight, 1), maxPartsInFlight))
	for i, p := range parts {
		done[i] = minio.CompletePart{PartNumber: i + 1, ChecksumSHA256: p.checksum(), ETag: stored[i+1]}
		if done[i].ETag != "" {
			u.content.Report(u.sent.Add(p.size))
			continue
		}
		group.Go(func() error { return u.sendPart(partCtx, id, p, &done[i]) })
	}
	if err = group.Wait(); err == nil {
		err = u.call(ctx, u.key, func(ctx context.Context) error {
			_, err := u.client.CompleteMultipartUpload(ctx, u.bucket, u.name(u.key), id, done, createOnly())
			return err
		})
	}
	if err != nil && ctx.Err() == nil {
		// An upload also ends when a rival wins and aborts it, or when the answer to its completion is lost.
		if _, absent := u.head(ctx, u.key); absent == nil {
			return objects.Exists(u.URI(u.key))
		}
	}
	return err
}

func (u *upload) sendPart(ctx context.Context, id string, p part, done *minio.CompletePart) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	opts := minio.PutObjectPartOptions{
		Sha256Hex: hex.EncodeToString(p.sum), DisableContentSha256: true, CustomHeader: http.Header{checksumHeader: {p.checksum()}},
	}
	return u.send(ctx, p.offset, p.size, func(ctx context.Context, body io.Reader) error {
		stored, err := u.client.PutObjectPart(ctx, u.bucket, u.name(u.key), id, done.PartNumber, body, p.size, opts)
		done.ETag = stored.ETag
		return err
	})
}

// listUploads returns the unfinished uploads whose names start with prefix. Each has its id as Tag, and no size.
func (s *Store) listUploads(ctx context.Context, prefix string) (found []objects.Info, _ error) {
	for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
		afterKey, afterID := page.NextKeyMarker, page.NextUploadIDMarker
		err := s.call(ctx, "", func(ctx context.Context) (err error) {
			page, err = s.client.ListMultipartUploads(ctx, s.bucket, prefix, afterKey, afterID, "", listingPage)
			return err
		})
		if err != nil || len(page.Uploads) == 0 {
			return found, err
		}
		for _, u := range page.Uploads {
			found = append(found, objects.Info{Key: strings.TrimPrefix(u.Key, s.name("")), Modified: u.Initiated, Tag: u.UploadID})
		}
	}
	return found, nil
}

func (s *Store) listParts(ctx context.Context, upload objects.Info) (found []minio.ObjectPart, _ error) {
	for page := (minio.ListObjectPartsResult{IsTruncated: true}); page.IsTruncated; {
		after := page.NextPartNumberMarker
		err := s.call(ctx, upload.Key, func(ctx context.Context) (err error) {
			page, err = s.client.ListObjectParts(ctx, s.bucket, s.name(upload.Key), upload.Tag, after, listingPage)
			return err
		})
		if err != nil || len(page.ObjectParts) == 0 {
			return found, err
		}
		found = append(found, page.ObjectParts...)
	}
	return found, nil
}

// Unfinished implements [objects.Resumer]. It finds none if the caller may not list uploads.
func (s *Store) Unfinished(ctx context.Context) ([]objects.Info, error) {
	uploads, err := s.listUploads(ctx, s.name(""))
	if fault.CodeOf(err) == deniedCode || errors.Is(err, errNoBucket) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var found []objects.Info
	for _, upload := range uploads {
		parts, err := s.listParts(ctx, upload)
		if code := fault.CodeOf(err); code == refusedCode { // it has ended meanwhile, or MinIO has listed another bucket's
			continue
		} else if err != nil && code != deniedCode {
			return nil, err
		}
		for _, p := range parts {
			upload.Size += p.Size
			if p.LastModified.After(upload.Modified) {
				upload.Modified = p.LastModified
			}
		}
		found = append(found, upload)
	}
	return found, nil
}

// Abandon implements [objects.Resumer].
func (s *Store) Abandon(ctx context.Context, upload objects.Info) error {
	return s.call(ctx, upload.Key, func(ctx context.Context) error {
		err := s.client.AbortMultipartUpload(ctx, s.bucket, s.name(upload.Key), upload.Tag)
		if minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
			return nil
		}
		return err
	})
}
