package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

// maxRecent is how many uploads to one store are remembered: a submit puts an agent's code between two versions of its tasks.
const maxRecent = 8

// recentPut is a bundle that this machine has uploaded.
type recentPut struct {
	Digest       string `json:"digest"`
	PayloadBytes int64  `json:"payload_bytes"`
}

// sendDelta lets a store that can take our bundle as a change of a recent one.
func (p *publication) sendDelta(ctx context.Context) (published bool, _ error) {
	sender, ok := p.objects.(objects.DeltaSender)
	if !ok {
		return false, nil
	}
	manifest, err := p.manifest()
	if err != nil {
		return false, err
	}
	d := objects.Delta{Cache: usercache.Open(p.cacheDir)}
	recentKey := "recent puts v1 " + p.objects.URI("")
	var recent []recentPut
	data, _ := d.Cache.Get(recentKey)
	_ = json.Unmarshal(data, &recent) // without them there is no base

	ours := recentPut{p.digest, p.ours.Summary.PayloadBytes}
	recent = slices.DeleteFunc(recent, func(r recentPut) bool { return r.Digest == ours.Digest })
	base := chooseBase(recent, ours.PayloadBytes)
	change := func(key func(digest string) string, c objects.Content) objects.Change {
		if base == "" {
			return objects.Change{Content: c, Key: key(p.digest)}
		}
		return objects.Change{Content: c, Key: key(p.digest), Base: key(base)}
	}
	d.Payload, d.Manifest = change(payloadKey, p.payload("uploading")), change(manifestKey, manifest)
	if index, wanted := p.index(); wanted {
		d.Index = change(indexKey, index)
	}
	published, err = sender.SendDelta(ctx, d)
	if errors.Is(err, objects.ErrExists) { // a rival was faster, which the ordinary steps deal with
		return false, nil
	} else if err != nil {
		return false, err
	}
	recent = slices.Insert(recent, 0, ours)
	data, _ = json.Marshal(recent[:min(len(recent), maxRecent)])
	d.Cache.Put(recentKey, data)
	return published, nil
}

// chooseBase returns the latest upload of about that size, or else the latest of all, or "".
func chooseBase(recent []recentPut, payloadBytes int64) string {
	for _, r := range recent {
		if max(r.PayloadBytes, payloadBytes) <= 2*min(r.PayloadBytes, payloadBytes) {
			return r.Digest
		}
	}
	if len(recent) == 0 {
		return ""
	}
	return recent[0].Digest
}
