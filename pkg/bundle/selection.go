package bundle

import (
	"path"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Selection names a part of a bundle: some entries, all that lies below them, and their parent directories.
// The zero value selects everything. A path or a pattern that selects nothing is an error.
type Selection struct {
	// Paths are taken literally, or else without the white space around them.
	Paths []string
	// Patterns start at the root, and may hold *, ?, [a-z] and ** as in gitignore syntax.
	Patterns []string
}

// Select returns the entries of a part. Their [ContentDigest] is that of the same paths bundled alone.
func (m *Manifest) Select(s Selection) ([]Entry, error) {
	selected, err := m.selected(s)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for i, e := range m.Entries {
		if selected[i] {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// selected returns a flag for each entry.
func (m *Manifest) selected(s Selection) ([]bool, error) {
	flags := make([]bool, len(m.Entries))
	if len(s.Paths)+len(s.Patterns) == 0 {
		s.Paths = []string{"."}
	}
	var faults fault.List
	for _, given := range s.Paths {
		if !m.flagPath(flags, given) && !m.flagPath(flags, strings.TrimSpace(given)) {
			faults.Add(notInBundle(given))
		}
	}
	for _, given := range s.Patterns {
		literal := m.flagPath(flags, given) // a name such as a[1] means itself too
		if literal && !strings.ContainsAny(given, `*?[\`) {
			continue
		}
		if !m.flagMatches(flags, given) && !literal {
			faults.Add(notInBundle(given))
		}
	}
	return flags, faults.Err()
}

// flagMatches is flagPath for each entry that a pattern matches. A malformed pattern matches none.
func (m *Manifest) flagMatches(flags []bool, pattern string) (found bool) {
	rules, _ := ignore.Parse([]string{"/" + strings.TrimPrefix(path.Clean(pattern), "/")})
	for i := range m.Entries {
		if e := &m.Entries[i]; rules.Match(e.Path, e.Dir) {
			found = m.flagPath(flags, e.Path)
		}
	}
	return found
}

// flagPath flags an entry with its parents and all below it, and reports whether it exists.
func (m *Manifest) flagPath(flags []bool, given string) bool {
	name := path.Clean(given)
	prefix := name + "/"
	if name == "." && given != "" {
		prefix = ""
	} else if _, found := m.find(name); !found {
		return false
	}
	for below, _ := m.find(prefix); below < len(m.Entries) && strings.HasPrefix(m.Entries[below].Path, prefix); below++ {
		flags[below] = true
	}
	for ; name != "."; name = path.Dir(name) {
		index, _ := m.find(name)
		flags[index] = true
	}
	return true
}

func (m *Manifest) find(path string) (int, bool) {
	return slices.BinarySearchFunc(m.Entries, path, func(e Entry, path string) int { return strings.Compare(e.Path, path) })
}

func notInBundle(name string) *fault.Error {
	return fault.Reject("not_found", "%s is not in the bundle", fault.Quote(name)).
		WithHint("paths start at the bundle's root; hf-verify --emit list shows its files")
}
