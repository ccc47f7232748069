// Package harbor holds the tests that compare hfpipe with real Harbor, at both ends of the supported range.
package harbor
