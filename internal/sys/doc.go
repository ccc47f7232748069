// Package sys groups what speaks to the operating system: files, locks, staged directories, child processes, threads and the cache.
//
// It may import only the base: pkg/fault, pkg/canonical, pkg/source and text.
package sys
