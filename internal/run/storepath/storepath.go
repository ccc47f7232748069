// Package storepath names the folders of a store. The collector finds locks only where the launcher puts them,
// and a Job mounts a bundle only where it was staged, so each name stands once.
package storepath

import (
	"slices"
	"strings"
)

const (
	// Bundles has a folder for each content digest, named by its hex digits.
	Bundles = "benchmark-bundles/sha256"
	// Indexes has the compact copy of each large manifest. A bundle's own folder may hold no third file.
	Indexes = "bundle-indexes/sha256"
	// Runs has a folder for each run, with its record.
	Runs = "runs"
	// Toolkits has a folder for each toolkit, named by its SHA-256.
	Toolkits = "toolkits/sha256"
	// Inputs has a folder for each run, with its input package below.
	Inputs = "job-inputs"
	// Deletions has the collector's records, in a folder for each content digest.
	Deletions = "deleted-bundles/sha256"
)

// IsOurs reports whether key lies in a folder where nothing but hfpipe and harbor-hf is expected to write.
func IsOurs(key string) bool {
	return slices.ContainsFunc([]string{Bundles, Indexes, Toolkits, Inputs}, func(folder string) bool { return strings.HasPrefix(key, folder+"/") })
}
