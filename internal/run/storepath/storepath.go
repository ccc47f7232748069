// Package storepath names the folders of a store. The collector finds locks only where the launcher puts them,
// and a Job mounts a bundle only where it was staged, so each name stands once.
package storepath

const (
	// Bundles has a folder for each content digest, named by its hex digits.
	Bundles = "benchmark-bundles/sha256"
	// Inputs has a folder for each run, with its input package below.
	Inputs = "job-inputs"
	// Deletions has the collector's records, in a folder for each content digest.
	Deletions = "deleted-bundles/sha256"
)
