package hub

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/xet"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// A file is split into about fileXorbs xorbs, so that an upload that is cut loses little: xorbsInFlight of them.
	fileXorbs     = 32
	xorbsInFlight = 4
	minXorbBytes  = 1 << 20
	maxXorbBytes  = 16 << 20
	// grantMargin is how long before its end a CAS token is replaced.
	grantMargin = 30 * time.Second
	// shardPatience multiplies the stall timeout for a large shard, which the CAS checks in silence.
	shardPatience = 10
)

// Upload stores size bytes of r in the CAS, and returns where their chunks lie. No path shows them until [Bucket.Add].
// It sends neither the chunks that base has, unless the CAS refuses those, nor the xorbs that an earlier attempt delivered.
// progress is called concurrently, with the bytes done so far.
func (b *Bucket) Upload(ctx context.Context, r io.ReaderAt, size int64, base xet.Layout, progress func(done int64)) (xet.Layout, error) {
	chunks, err := xet.Scan(ctx, r, size)
	if err != nil {
		return nil, err
	}
	xorbBytes := int(min(max(size/fileXorbs, minXorbBytes), maxXorbBytes))
	upload := xet.Pack(chunks, base, xorbBytes)
	err = b.send(ctx, r, size, upload, progress)
	if status := statusOf(err); len(base) > 0 && status/100 == 4 && status != http.StatusUnauthorized {
		upload = xet.Pack(chunks, nil, xorbBytes)
		err = b.send(ctx, r, size, upload, progress)
	}
	if err != nil {
		return nil, err
	}
	progress(size)
	return upload.Layout, nil
}

func (b *Bucket) send(ctx context.Context, r io.ReaderAt, size int64, upload xet.Upload, progress func(done int64)) error {
	shard := upload.Shard.Bytes()
	if len(shard) > xet.MaxShardBytes {
		return fault.Reject("too_large", "the file has more chunks than one upload can name").At(b.URI())
	}
	var done atomic.Int64
	done.Store(size)
	for _, xorb := range upload.Shard.Xorbs {
		done.Add(-xet.Size(xorb.Chunks))
	}
	count := func(n int64) { progress(min(size, done.Add(n))) }
	err := upload.Send(ctx, r, xorbsInFlight, func(ctx context.Context, xorb xet.Xorb, read func() ([]byte, error)) error {
		path := "/v1/xorbs/default/" + xorb.Hash.String()
		if len(upload.Shard.Xorbs) > 1 && b.hasXorb(ctx, path) {
			count(xet.Size(xorb.Chunks))
			return nil
		}
		body, err := read()
		if err != nil {
			return err
		}
		return b.postCAS(ctx, path, body, count)
	})
	if err != nil {
		return err
	}
	if size > maxXorbBytes {
		ctx = retry.WithStall(ctx, shardPatience*b.client.config.Retry.Stall)
	}
	return b.postCAS(ctx, "/v1/shards", shard, func(int64) {})
}

// hasXorb asks once. Any failure counts as no, since the upload that follows reports it.
func (b *Bucket) hasXorb(ctx context.Context, path string) bool {
	grant, err := b.writeGrant(ctx, "")
	if err != nil {
		return false
	}
	req, err := newRequest(ctx, http.MethodHead, grant.URL+path, grant.Token, "", nil)
	if err == nil {
		_, err = b.client.exchange(req, nil)
	}
	return err == nil
}

// casGrant lets its bearer write to the CAS for a while.
type casGrant struct {
	URL     string `json:"casUrl"`
	Token   string `json:"accessToken"`
	Expires int64  `json:"exp"`
}

func (g *casGrant) complete() bool { return g.URL != "" && g.Token != "" }

// writeGrant returns the current grant, or a new one if that is about to end or has the rejected token.
func (b *Bucket) writeGrant(ctx context.Context, rejected string) (casGrant, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grant.Token != rejected && time.Until(time.Unix(b.grant.Expires, 0)) > grantMargin {
		return b.grant, nil
	}
	var grant casGrant
	if err := b.client.call(ctx, http.MethodGet, b.route("/xet-write-token"), nil, &grant); err != nil {
		return casGrant{}, err
	}
	grant.URL = strings.TrimRight(grant.URL, "/")
	if cas, ok := parseBase(grant.URL); !ok || cas.Scheme != "https" && strings.HasPrefix(b.client.config.Endpoint, "https:") {
		return casGrant{}, fault.Env("hub_answer", "the Hub names a CAS whose address is malformed or not https").At(b.URI())
	}
	b.grant = grant
	return grant, nil
}

// casAnswer has one of its fields, whose value only tells whether the CAS knew the object before.
type casAnswer struct {
	WasInserted *bool `json:"was_inserted"`
	Result      *int  `json:"result"`
}

func (a *casAnswer) complete() bool { return a.WasInserted != nil || a.Result != nil }

// postCAS sends a xorb or a shard, either of which may safely arrive twice.
func (b *Bucket) postCAS(ctx context.Context, path string, body []byte, count meter.Func) error {
	var furthest atomic.Int64 // each byte counts once, however often it is sent
	post := func(rejected string) (token string, err error) {
		grant, err := b.writeGrant(ctx, rejected)
		if err != nil {
			return "", err
		}
		req, err := newRequest(ctx, http.MethodPost, grant.URL+path, grant.Token, "application/octet-stream", body)
		if err != nil {
			return "", err
		}
		var sent int64
		req.Body = io.NopCloser(meter.Reader(bytes.NewReader(body), func(n int64) {
			sent += n
			if before := furthest.Load(); sent > before && furthest.CompareAndSwap(before, sent) {
				count(sent - before)
			}
		}))
		_, err = b.client.exchange(req, new(casAnswer))
		return grant.Token, err
	}
	return b.client.config.Retry.Do(ctx, func() error {
		token, err := post("")
		if token != "" && statusOf(err) == http.StatusUnauthorized {
			_, err = post(token)
		}
		return err
	})
}
