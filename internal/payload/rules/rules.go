// Package rules says which paths and sizes a bundle may hold.
// Building and reading share it, so that nothing is written that would be refused.
//
// A path is relative, separated by slashes, and UTF-8 in NFC. No component is empty, ".", ".." or ".git".
package rules

import (
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/text/nfc"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The limits of the format.
const (
	MaxFileBytes  = 8 << 30
	MaxTotalBytes = 32 << 30
	MaxEntries    = 1_000_000
	MaxPathBytes  = 4095
	MaxNameBytes  = 255
)

// CodeLimit is the code of every fault of size.
const CodeLimit = "limit"

// MaxTarBytes is the most that the payload of these entries may decompress to.
func MaxTarBytes(totalBytes int64, entries int) int64 {
	return totalBytes + 2048*int64(entries) + 1<<20
}

// CheckLast checks the length of path and its last component. The rest was checked with its parent.
func CheckLast(path string) *fault.Error {
	name := path[strings.LastIndexByte(path, '/')+1:]
	var f *fault.Error
	switch {
	case name == "" || name == "." || name == ".." || strings.IndexByte(name, 0) != -1:
		f = fault.Reject("bad_name", `the path has a NUL, or a component that is empty, "." or ".."`)
	case name == ".git":
		f = fault.Reject("git_metadata", "Git's own data may hold credentials and history, and is never bundled")
	case len(name) > MaxNameBytes:
		f = fault.Reject(CodeLimit, "the name has %d bytes, over the limit of %d", len(name), MaxNameBytes)
	case len(path) > MaxPathBytes:
		f = fault.Reject(CodeLimit, "the path has %d bytes, over the limit of %d", len(path), MaxPathBytes)
	case !utf8.ValidString(name):
		f = fault.Reject("bad_name", "the name is not UTF-8")
	case nfc.String(name) != name:
		f = fault.Reject("bad_name", "the name %+q is not in Unicode NFC, which spells it %+q", name, nfc.String(name))
	default:
		return nil
	}
	return f.At(path)
}

// CheckFileSize checks the size of one file.
func CheckFileSize(path string, bytes int64) *fault.Error {
	if bytes > MaxFileBytes {
		return TooLarge("the file", bytes, MaxFileBytes).At(path)
	}
	return nil
}

// CheckTotals checks the number of entries and the sum of their sizes.
func CheckTotals(entries int, totalBytes int64) *fault.Error {
	if entries > MaxEntries {
		return fault.Reject(CodeLimit, "there are more than %s files and directories, which is the limit", humanize.Comma(MaxEntries))
	}
	if totalBytes > MaxTotalBytes {
		return TooLarge("the sum of all files", totalBytes, MaxTotalBytes)
	}
	return nil
}

// TooLarge returns the fault of something that has more bytes than its limit.
func TooLarge(what string, bytes, limit int64) *fault.Error {
	return fault.Reject(CodeLimit, "%s has %s bytes, over the limit of %s (%s)",
		what, humanize.Comma(bytes), humanize.Comma(limit), humanize.IBytes(uint64(limit)))
}
