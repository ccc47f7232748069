package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Open streams a file, or fails with [ErrNotFound]. A broken download resumes where it stopped, and ends in an error
// if the file has changed since.
func (b *Bucket) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	d := &download{bucket: b, path: path}
	r, err := b.client.config.Retry.Resume(ctx, func(offset int64) (io.ReadCloser, error) { return d.open(ctx, offset) })
	if code := fault.CodeOf(err); code == "hub_answer" || code == "hub_refused" {
		// The Hub's own clients never download an empty file, so nothing says that the Hub serves one.
		if file, statErr := b.Stat(ctx, path); statErr == nil && file.Size == 0 {
			return http.NoBody, nil
		}
	}
	return r, err
}

type download struct {
	bucket *Bucket
	path   string
	size   int64
	hash   string // "" if the Hub names none
}

// open asks the Hub each time, since the signed address that it redirects to expires.
func (d *download) open(ctx context.Context, offset int64) (io.ReadCloser, error) {
	if offset > 0 && offset == d.size {
		return http.NoBody, nil
	}
	req, err := d.bucket.client.request(ctx, http.MethodGet, "/buckets/"+d.bucket.id+"/resolve/"+escape(d.path), "", nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity")
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, hubHeader, err := d.bucket.client.send(req)
	if err != nil {
		return nil, err
	}
	if err := d.accept(ctx, resp, hubHeader.Get("X-Xet-Hash"), offset); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return &sizedBody{ReadCloser: resp.Body, request: req, left: d.size - offset}, nil
}

// accept checks an answer, and moves its body to offset.
func (d *download) accept(ctx context.Context, resp *http.Response, hash string, offset int64) error {
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		if resp.Request.Header.Get("Authorization") == "" { // not the Hub: the signature may have expired
			return retry.Again(badAnswer(resp.Request, retry.Describe(resp)))
		}
		if offset > 0 && (resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable) {
			return d.changed()
		}
		return refused(resp)
	}
	start, size := int64(0), resp.ContentLength
	if resp.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, new(int64), &size); err != nil || start < 0 || start > offset {
			return garbled(resp)
		}
	}
	if size < 0 { // without a length, a cut could pass for the end
		file, err := d.bucket.Stat(ctx, d.path)
		if err != nil {
			return err
		}
		size = file.Size
	}
	if offset == 0 {
		d.size, d.hash = size, hash
	} else if size != d.size || hash != d.hash {
		return d.changed()
	}
	_, err := io.CopyN(io.Discard, resp.Body, offset-start)
	if errors.Is(err, io.EOF) {
		return garbled(resp)
	}
	return err
}

func (d *download) changed() error {
	return fault.Env("store_changed", "the file was replaced or deleted during its download").At(d.bucket.URI() + "/" + d.path).
		WithHint("run the command again")
}

// sizedBody ends in io.EOF only at the file's end.
type sizedBody struct {
	io.ReadCloser
	request *http.Request
	left    int64
}

func (b *sizedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		return 0, badAnswer(b.request, "the download is longer than the file")
	}
	if errors.Is(err, io.EOF) && b.left > 0 {
		err = retry.Again(badAnswer(b.request, "the download ended early"))
	}
	return n, err
}
