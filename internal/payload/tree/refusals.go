package tree

import (
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

var (
	errChanged = errors.New("changed")
	errEscapes = errors.New("leads out of the tree")
	errLoop    = errors.New("leads into a loop")
)

var (
	patternSyntax = regexp.MustCompile(`[\\*?\[\]{}]| $`)
	plainWord     = regexp.MustCompile(`^[\w./-]+$`)
)

// Pattern returns a shell word that, as a pattern, matches path, with a wildcard for each character that cannot be typed.
func Pattern(path string) string {
	pattern := "/" + patternSyntax.ReplaceAllString(path, `\$0`)
	pattern = strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '?' // not *, which for a name of only such characters would take its whole directory
		}
		return r
	}, pattern)
	if plainWord.MatchString(pattern) {
		return pattern
	}
	return shell.Quote(pattern)
}

// orExclude gives f the way out that every refusal of one path has, after its own.
func orExclude(f *fault.Error, first string) *fault.Error {
	if first != "" {
		first += ", or "
	}
	return f.WithHint("%sleave it out with --exclude %s", first, Pattern(f.Path))
}

func changed(path, how string) *fault.Error {
	f := fault.Reject("changed_during_build", "%s while the tree was being read", how).At(path)
	return orExclude(f, "stop what writes there and run again")
}

// blame records an error that is the input's fault, and returns any other.
func (t *Tree) blame(path string, err error) error {
	switch {
	case err == nil:
	case errors.Is(err, fs.ErrNotExist):
		t.refuseOnce(changed(path, "vanished"))
	case errors.Is(err, errChanged), errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		t.refuseOnce(changed(path, "changed"))
	case errors.Is(err, fs.ErrPermission):
		t.refuseOnce(orExclude(fault.Reject("unreadable", "cannot be read: %w", err).At(path), "make it readable"))
	default:
		return fault.Env("io", "cannot be read: %w", err).At(path)
	}
	return nil
}

var specialKinds = map[uint32]string{unix.S_IFIFO: "a FIFO", unix.S_IFSOCK: "a socket", unix.S_IFCHR: "a device", unix.S_IFBLK: "a device"}

func refuseKind(e *Entry) *fault.Error {
	if e.kind() == unix.S_IFLNK {
		return orExclude(fault.Reject("symlink", "is a symbolic link").At(e.Path), "store a copy of its target with --follow-links")
	}
	f := fault.Reject("special_file", "is %s; a bundle holds only files and directories", specialKinds[e.kind()])
	return orExclude(f.At(e.Path), "")
}

func refuseLink(path, why string) *fault.Error {
	return orExclude(fault.Reject("symlink", "is a symbolic link that %s", why).At(path), "replace it with a copy")
}

// adviseOnName adds the way out to a fault of the path rules.
func adviseOnName(f *fault.Error) *fault.Error {
	if f.Code == "git_metadata" {
		return f.WithHint("leave it out with --exclude .git")
	}
	return orExclude(f, "rename it")
}
