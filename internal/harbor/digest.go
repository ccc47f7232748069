package harbor

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/text/pathspec"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// What Harbor's digest covers. All else in a task has no effect on it.
var (
	digestedFiles = []string{"README.md", "instruction.md", configName, "trajectory.json"}
	digestedDirs  = []string{"environment", "solution", "steps", "tests"}
)

// inDigest reports whether the digest covers the file at name, unless a .harborignore drops it.
func (f *folder) inDigest(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	if nested && !slices.Contains(digestedDirs, top) || !nested && !slices.Contains(digestedFiles, top) {
		return false
	}
	if f.gitignore == nil {
		return !defaultRules.Ignores(name)
	}
	return !f.gitignore.rules.Ignores(name)
}

// digest is Harbor's.
func (f *folder) digest(r catalog.Release) string {
	hash := sha256.New()
	line := make([]byte, 0, 256)
	layered := r.Since(25)
	for i := range f.entries {
		e := &f.entries[i]
		if !e.isFile() || e.link != nil && e.link.aliased || !f.inDigest(e.path) {
			continue
		}
		if layered && strings.Contains(e.path, "/") {
			if excluded, _ := f.excludes(e); excluded { // a broken file is the task's defect
				continue
			}
		}
		line = hex.AppendEncode(append(append(line[:0], e.path...), 0), e.sum[:])
		hash.Write(append(line, '\n'))
	}
	return canonical.DigestPrefix + hex.EncodeToString(hash.Sum(line[:0]))
}

// filesDigest hashes, for each entry: its path, a zero byte, its kind, and its SHA-256 (zeros if it is no file).
// A symlink to a directory has the SHA-256 of its target's path.
func (f *folder) filesDigest() string {
	if f.incomplete {
		return ""
	}
	hash := sha256.New()
	line := make([]byte, 0, 256)
	for i := range f.entries {
		if e := &f.entries[i]; e.link == nil || !e.link.aliased {
			line = append(append(append(line[:0], e.path...), 0, byte(e.kind)), e.sum[:]...)
			hash.Write(line)
		}
	}
	return canonical.DigestPrefix + hex.EncodeToString(hash.Sum(line[:0]))
}

var defaultRules, _ = pathspec.ParseFlat("__pycache__/\n*.pyc\n.DS_Store\n*.swp\n*.swo\n*~")

// gitignore is the file at a task's root. It replaces the default rules.
type gitignore struct {
	rules   pathspec.Flat
	err     error
	warning string
}

func parseGitignore(text string) *gitignore {
	g := &gitignore{}
	g.rules, g.err = pathspec.ParseFlat(text)
	if first, marked := strings.CutPrefix(text, byteOrderMark); marked && strings.IndexAny(first, "#\r\n") != 0 {
		g.warning = ".gitignore begins with a byte order mark, so Harbor's digest does not obey its first line"
	}
	return g
}

// layer is one .harborignore.
type layer struct {
	rules pathspec.Layered
	err   error
}

// scopeLength returns the length of the prefix of name from which .harborignore files apply, or 0 if they do not.
// They apply in tests/ and solution/, of the task or of a step.
func scopeLength(name string) int {
	rest := name
	if below, ok := strings.CutPrefix(name, "steps/"); ok {
		_, rest, _ = strings.Cut(below, "/")
	}
	for _, dir := range []string{"tests/", "solution/"} {
		if strings.HasPrefix(rest, dir) {
			return len(name) - len(rest) + len(dir)
		}
	}
	return 0
}

// excludes reports whether Harbor, from 0.25, neither hashes nor uploads an entry. The error is that of a
// .harborignore which it had to read for the answer.
func (f *folder) excludes(e *entry) (bool, error) {
	excluded, err := f.excludesPath(e.path, e.kind == dirEntry)
	if !excluded && err == nil && e.link != nil && e.link.target != "" {
		return f.excludesPath(e.link.target, e.kind == dirEntry)
	}
	return excluded, err
}

func (f *folder) excludesPath(name string, isDir bool) (bool, error) {
	if strings.Contains(name, layerName) && strings.Contains("/"+name+"/", "/"+layerName+"/") {
		return true, nil
	}
	scope := scopeLength(name)
	if len(f.layers) == 0 || scope == 0 {
		return false, nil
	}
	if isDir {
		name += "/"
	}
	// Each directory on the way is tested, and then the entry. The deepest file with an opinion decides.
	var dirs []string
	for start := scope; start < len(name); {
		if l, ok := f.layers[name[:start]]; l.err != nil {
			return false, fmt.Errorf("%s%s cannot be read: %w", name[:start], layerName, l.err)
		} else if ok {
			dirs = append(dirs, name[:start])
		}
		end := min(start+strings.IndexByte(name[start:]+"/", '/')+1, len(name))
		for _, dir := range slices.Backward(dirs) {
			if ignored, decided := f.layers[dir].rules.Check(name[len(dir):end]); ignored {
				return true, nil
			} else if decided {
				break
			}
		}
		start = end
	}
	return false, nil
}
