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
	return b.OpenRange(ctx, path, retry.Range{Length: -1})
}

// OpenRange is Open for as much of part as the file has.
func (b *Bucket) OpenRange(ctx context.Context, path string, part retry.Range) (io.ReadCloser, error) {
	d := &download{bucket: b, path: path, part: part}
	r, err := b.client.config.Retry.Resume(ctx, func(done int64) (io.ReadCloser, error) { return d.open(ctx, done) })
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
	part   retry.Range
	size   int64  // of the whole file
	hash   string // "" if the Hub names none
}

// left returns how much of the part is still to come, once the file's size is known.
func (d *download) left(done int64) int64 {
	length := max(0, d.size-d.part.Offset)
	if d.part.Length >= 0 {
		length = min(length, d.part.Length)
	}
	return length - done
}

// open asks the Hub each time, since the signed address that it redirects to expires.
func (d *download) open(ctx context.Context, done int64) (io.ReadCloser, error) {
	if done > 0 && d.left(done) == 0 {
		return http.NoBody, nil
	}
	req, err := d.bucket.client.request(ctx, http.MethodGet, "/buckets/"+d.bucket.id+"/resolve/"+escape(d.path), "", nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity")
	wanted := d.part.Header(done)
	if wanted != "" {
		req.Header.Set("Range", wanted)
	}
	resp, hubHeader, err := d.bucket.client.send(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusRequestedRangeNotSatisfiable && wanted != "" && done == 0 {
		discard(resp)
		return http.NoBody, nil
	}
	if err := d.accept(ctx, resp, hubHeader.Get("X-Xet-Hash"), done); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return &sizedBody{ReadCloser: resp.Body, request: req, left: d.left(done), partial: d.part.Length >= 0}, nil
}

// accept checks an answer, and moves its body to the first byte that is still to come.
func (d *download) accept(ctx context.Context, resp *http.Response, hash string, done int64) error {
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		if resp.Request.Header.Get("Authorization") == "" { // not the Hub: the signature may have expired
			return retry.Again(badAnswer(resp.Request, retry.Describe(resp)))
		}
		if done > 0 && (resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable) {
			return d.changed()
		}
		return refused(resp)
	}
	offset, start, size := d.part.Offset+done, int64(0), resp.ContentLength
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
	if done == 0 {
		d.size, d.hash = size, hash
	} else if size != d.size || hash != d.hash {
		return d.changed()
	}
	_, err := io.CopyN(io.Discard, resp.Body, min(offset, size)-start)
	if errors.Is(err, io.EOF) {
		return garbled(resp)
	}
	return err
}

func (d *download) changed() error {
	return fault.Env("store_changed", "the file was replaced or deleted during its download").At(d.bucket.URI() + "/" + d.path).
		WithHint("run the command again")
}

// sizedBody ends in io.EOF only at the end of what was asked for.
type sizedBody struct {
	io.ReadCloser
	request *http.Request
	left    int64
	partial bool // a server that ignores the range sends more
}

func (b *sizedBody) Read(p []byte) (int, error) {
	if b.partial {
		if b.left == 0 {
			return 0, io.EOF
		}
		p = p[:min(int64(len(p)), b.left)]
	}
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
