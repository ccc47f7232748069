package cache

import "github.com/hfpipe/hfpipe/internal/sys/usercache"

func builtKey(manifestSHA256 string) string { return "bundle built " + manifestSHA256 }

// MarkBuilt records that this user has built the bundle with that manifest.
func MarkBuilt(c usercache.Cache, manifestSHA256 string) {
	if !IsBuilt(c, manifestSHA256) {
		c.Put(builtKey(manifestSHA256), nil)
	}
}

// IsBuilt reports whether [MarkBuilt] was called. The payload with such a manifest's SHA-256 holds its entries by construction.
func IsBuilt(c usercache.Cache, manifestSHA256 string) bool {
	_, found := c.Get(builtKey(manifestSHA256))
	return found
}
