package manifest

import (
	"regexp"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
)

var runIDPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// IsRunID reports whether id can name a run, and so a folder of a store.
func IsRunID(id string) bool { return runIDPattern.MatchString(id) }

// IsRelease reports whether version names one release of Harbor.
func IsRelease(version string) bool {
	_, err := catalog.ParseRelease(version)
	return err == nil
}
