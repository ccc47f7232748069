package s3store

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	checksumHeader = "X-Amz-Checksum-Sha256"
	cleanupTimeout = 3 * time.Second // less than a command's grace after a signal
)

// Put implements [objects.Store].
func (s *Store) Put(ctx context.Context, key string, c objects.Content) error {
	if err := objects.CheckKey(key); err != nil {
		return err
	}
	if _, err := s.head(ctx, key); err == nil {
		return objects.Exists(s.URI(key))
	} else if !errors.Is(err, objects.ErrNotFound) {
		return err
	}
	if s.guarded.Load() {
		if err := s.demandDenied(ctx, key); err != nil {
			return err
		}
	}
	u := &upload{Store: s, key: key, content: c}
	send := u.sendWhole
	if c.Size > maxWholeBytes {
		send = u.sendParts
	}
	checksum, err := send(ctx)
	if err != nil {
		return err
	}
	if s.guarded.Load() {
		if err := s.withdrawIfPublic(ctx, key); err != nil {
			return err
		}
	}
	if stored, err := s.head(ctx, key); err != nil || stored.Size == c.Size && stored.ChecksumSHA256 == checksum {
		return err
	}
	return objects.Compare(ctx, s, key, c)
}

// Holds implements [objects.Checksummer].
func (s *Store) Holds(ctx context.Context, key string, c objects.Content) (bool, error) {
	stored, err := s.head(ctx, key)
	if err != nil || stored.Size != c.Size || stored.ChecksumSHA256 == "" {
		return false, err
	}
	if stored.ChecksumSHA256 == wholeChecksum(c) {
		return true, nil
	}
	// The checksum of parts depends on their size. Earlier releases always used the largest.
	for _, each := range []int64{partBytes(c.Size), maxPartBytes} {
		if c.Data == nil || !strings.HasSuffix(stored.ChecksumSHA256, fmt.Sprint("-", (c.Size+each-1)/each)) {
			continue
		}
		if parts, err := hashParts(ctx, c, each); err != nil || composite(parts) == stored.ChecksumSHA256 {
			return err == nil, err
		}
	}
	return false, nil
}

func wholeChecksum(c objects.Content) string {
	sum, _ := hex.DecodeString(c.SHA256) // the server refuses a wrong one
	return base64.StdEncoding.EncodeToString(sum)
}

// upload is one Put. Its send methods return the checksum that the server should then report.
type upload struct {
	*Store
	key     string
	content objects.Content
	sent    atomic.Int64
}

func createOnly() minio.PutObjectOptions {
	// The body's hash is known, and signed as a header, so the client need not take it again.
	opts := minio.PutObjectOptions{DisableContentSha256: true}
	opts.SetMatchETagExcept("*")
	return opts
}

func (u *upload) sendWhole(ctx context.Context) (string, error) {
	checksum := wholeChecksum(u.content)
	opts := createOnly()
	opts.UserMetadata = map[string]string{checksumHeader: checksum}
	return checksum, u.send(ctx, 0, u.content.Size, func(ctx context.Context, body io.Reader) error {
		_, err := u.client.PutObject(ctx, u.bucket, u.name(u.key), body, u.content.Size, "", u.content.SHA256, opts)
		return err
	})
}

// send gives each attempt of a request a range of the content, from its start.
func (u *upload) send(ctx context.Context, offset, size int64, request func(context.Context, io.Reader) error) error {
	return u.call(ctx, u.key, func(ctx context.Context) error {
		body := &countedBody{upload: u, section: io.NewSectionReader(u.content.Data, offset, size)}
		err := request(ctx, body)
		if err != nil {
			u.sent.Add(-body.read.Load())
		}
		return err
	})
}

type countedBody struct {
	upload  *upload
	section *io.SectionReader
	read    atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.section.Read(p)
	b.upload.content.Report(b.upload.sent.Add(int64(n)))
	if b.read.Add(int64(n)) < b.section.Size() && errors.Is(err, io.EOF) {
		return n, fault.Reject("changed", "the content shrank while it was stored").At(b.upload.URI(b.upload.key))
	}
	return n, err
}
