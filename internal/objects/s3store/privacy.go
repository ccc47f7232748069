package s3store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// A policy can open part of a bucket, so the probe lies where bundles do.
	probedFolder = storepath.Bundles
	probeFolder  = probedFolder + "/privacy-probe"
	// staleProbeAge is when a probe counts as left behind by a killed writer.
	staleProbeAge = time.Hour

	publicCode = "store_public"
)

// ProvePrivate implements [objects.Store] by asking for an object without credentials. AWS denies a missing key
// even in a public bucket, so the object must exist: with create it is an empty probe, and otherwise a bundle's, if there is one.
func (s *Store) ProvePrivate(ctx context.Context, create bool) error {
	probe := probeFolder + "/" + rand.Text()
	if !create {
		found, err := s.list(ctx, probedFolder, 1)
		if errors.Is(err, errNoBucket) {
			return nil
		} else if err != nil {
			return err
		}
		if len(found) > 0 {
			probe = found[0].Key
		}
		return s.demandDenied(ctx, probe)
	}
	err := s.putProbe(ctx, probe)
	if errors.Is(err, errNoBucket) {
		err = s.call(ctx, "", func(ctx context.Context) error { return s.client.MakeBucket(ctx, s.bucket, minio.MakeBucketOptions{}) })
		if err == nil || errors.Is(err, objects.ErrExists) {
			err = s.putProbe(ctx, probe)
		}
	}
	if err != nil {
		return err
	}
	defer s.removeProbes(ctx, probe)
	s.guarded.Store(true)
	return s.demandDenied(ctx, probe)
}

func (s *Store) putProbe(ctx context.Context, key string) error {
	_, err := (&upload{Store: s, key: key, content: objects.Bytes(nil)}).sendWhole(ctx)
	if errors.Is(err, objects.ErrExists) { // our own, after a lost answer
		return nil
	}
	return err
}

// removeProbes does its best: a writer need not be allowed to delete.
func (s *Store) removeProbes(ctx context.Context, own string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if s.Delete(ctx, own) != nil {
		return
	}
	left, _ := s.List(ctx, probeFolder)
	for _, probe := range left {
		if time.Since(probe.Modified) > staleProbeAge {
			_ = s.Delete(ctx, probe.Key)
		}
	}
}

// withdrawIfPublic catches, after the fact, a policy that opens this key and not the probe's.
func (s *Store) withdrawIfPublic(ctx context.Context, key string) error {
	err := s.demandDenied(ctx, key)
	if fault.CodeOf(err) != publicCode {
		return err
	}
	if failed := s.Delete(context.WithoutCancel(ctx), key); failed != nil {
		return fault.Env(publicCode, "anyone can read this object, and it could not be deleted: %w", failed).At(s.URI(key)).WithHint("delete it now")
	}
	return err
}

// demandDenied fails unless the server denies key to a stranger. "No such key" is an answer for someone who may read.
func (s *Store) demandDenied(ctx context.Context, key string) error {
	return s.call(ctx, key, func(ctx context.Context) error {
		// Only the client knows the object's address. Without the query, it is unsigned.
		address, err := s.client.PresignedGetObject(ctx, s.bucket, s.name(key), time.Minute, nil)
		if err != nil {
			return err
		}
		address.RawQuery = ""
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
		if err != nil {
			return err
		}
		resp, err := s.anonymous.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		switch resp.StatusCode {
		case http.StatusForbidden, http.StatusUnauthorized:
			return nil
		case http.StatusBadRequest:
			if lacksAuthorization(resp) {
				return nil
			}
		case http.StatusOK, http.StatusNotFound:
			return fault.Reject(publicCode, "the store is public: it answers a request without credentials with %d", resp.StatusCode).
				At(s.URI("")).WithHint("remove the bucket's public policy or ACL, or choose a private --store")
		}
		return fault.Reject(publicCode, "cannot tell whether the store is private: a request without credentials got %s", retry.Describe(resp)).
			At(s.URI("")).WithHint("a private store answers 403; check the endpoint and the region")
	})
}

// lacksAuthorization recognizes how Cloudflare R2 denies an unsigned request: as one whose argument "Authorization" is invalid.
// It leaves the body to be read again.
func lacksAuthorization(resp *http.Response) bool {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<10))
	resp.Body = io.NopCloser(bytes.NewReader(body))
	var answer struct{ Code, Message string }
	return xml.Unmarshal(body, &answer) == nil && answer.Code == "InvalidArgument" && answer.Message == "Authorization"
}
