package ignore

import "strings"

// HarborRules reads gitignore syntax as Harbor does when it digests a task, through Python's pathspec. Unlike in Git,
// ! can take a file back from an ignored directory, dir/* hits direct files only, and dir/**/ hits those too.
type HarborRules struct {
	rules Rules
}

// ParseHarbor compiles the text of a task's .gitignore. A malformed pattern hits nothing. A byte order mark stays
// part of the first pattern, as it does for Harbor: dropping it would give another digest.
func ParseHarbor(text string) *HarborRules {
	h := &HarborRules{}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " \t")
		}
		_ = h.rules.add(directoryItself(line))
	}
	return h
}

// directoryItself rewrites dir/**/, which to Git is the directories below dir, as /dir/.
func directoryItself(line string) string {
	sign, body := "", line
	if strings.HasPrefix(line, "!") {
		sign, body = "!", line[1:]
	}
	for !strings.HasPrefix(line, "#") {
		dir, found := strings.CutSuffix(body, "/**/")
		if dir = strings.TrimPrefix(dir, "/"); !found || dir == "" {
			break
		}
		body = "/" + dir + "/"
	}
	return sign + body
}

// MatchFile reports whether Harbor leaves the file at path out.
func (h *HarborRules) MatchFile(path string) bool {
	for i := len(h.rules.patterns) - 1; i >= 0; i-- {
		p := &h.rules.patterns[i]
		if p.match(path, false) || !p.childrenOnly && anyParent(path, func(dir string) bool { return p.match(dir, true) }) {
			return !p.negated
		}
	}
	return false
}
