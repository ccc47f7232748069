package cache

import (
	"hash"

	"github.com/zeebo/xxh3"

	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

// Checksum is a 128-bit XXH3. It finds damage twenty times as fast as SHA-256, but does not stop a forger.
type Checksum = [16]byte

// NewChecksum returns a hash whose sum is a [Checksum].
func NewChecksum() hash.Hash { return xxh3.New128() }

func builtKey(manifestSHA256 string) string { return "bundle built " + manifestSHA256 }

// MarkBuilt records that this user has built the bundle with that manifest, and the checksum of its payload.
func MarkBuilt(c usercache.Cache, manifestSHA256 string, payload Checksum) {
	if _, marked := Built(c, manifestSHA256); !marked {
		c.Put(builtKey(manifestSHA256), payload[:])
	}
}

// Built returns what [MarkBuilt] was given. That payload has the manifest's SHA-256 and holds its entries by construction.
func Built(c usercache.Cache, manifestSHA256 string) (payload Checksum, found bool) {
	data, _ := c.Get(builtKey(manifestSHA256))
	return payload, copy(payload[:], data) == len(payload)
}
