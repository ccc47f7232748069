package manifest

import (
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
)

// IsRunID reports whether id can name a run, and so a folder of a store: 1 to 100 letters, digits and ._-, starting with a letter or digit.
func IsRunID(id string) bool {
	const marks, alphanumeric = "._-", "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return id != "" && len(id) <= 100 && strings.Trim(id, marks+alphanumeric) == "" && !strings.Contains(marks, id[:1])
}

// IsRelease reports whether version names one release of Harbor.
func IsRelease(version string) bool {
	_, err := catalog.ParseRelease(version)
	return err == nil
}
