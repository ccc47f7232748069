package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	covered    = regexp.MustCompile(`^((task\.toml|instruction\.md|README\.md|trajectory\.json)$|(environment|tests|solution|steps)/)`)
	globTokens = regexp.MustCompile(`(?s)\[!?\]?[^\]]*\]|.`)
	ruleTokens = regexp.MustCompile(`(?s)\\.|\[!?\]?[^\]]*\]|.`)
)

func digestTask(dir string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, ".gitignore"))
	if err != nil {
		text = []byte("__pycache__/\n*.pyc\n.DS_Store\n*.swp\n*.swo\n*~\n")
	}
	rules := parseRules(string(text))
	var paths []string
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if info, statErr := os.Stat(filepath.Join(dir, path)); statErr == nil && info.Mode().IsRegular() && covered.MatchString(path) && !ignored(rules, path) {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	slices.Sort(paths)
	outer := sha256.New()
	for _, path := range paths {
		content, err := os.ReadFile(filepath.Join(dir, path))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(outer, "%s\x00%x\n", path, sha256.Sum256(content))
	}
	return fmt.Sprintf("sha256:%x", outer.Sum(nil)), nil
}

// rule is one expression over a file's whole path.
type rule struct {
	re      *regexp.Regexp
	rescues bool
}

func ignored(rules []rule, path string) (out bool) {
	for _, r := range rules {
		if r.re.MatchString(path) {
			out = !r.rescues
		}
	}
	return out
}

func parseRules(text string) (rules []rule) {
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(line, " \t\r\n"); line == "" || line[0] == '#' {
			continue
		}
		line, rescues := strings.CutPrefix(line, "!")
		if dir, found := strings.CutSuffix(line, "/**/"); found && dir != "" {
			line = "/" + strings.TrimPrefix(dir, "/") + "/"
		}
		start, end := "^(.+/)?", "(/.+)?$"
		if strings.HasSuffix(line, "/") {
			line, end = line[:len(line)-1], "/.+$"
		} else if strings.HasSuffix(line, "/*") {
			end = "$"
		}
		if strings.Contains(line, "/") {
			start = "^"
		}
		var body strings.Builder
		for segment := range strings.SplitAfterSeq(strings.TrimPrefix(line, "/"), "/") {
			switch segment {
			case "**/":
				body.WriteString("(.+/)?")
			case "**":
				body.WriteString(".+")
			default:
				body.WriteString(globToRegexp(segment, "[^/]", true))
			}
		}
		if re, err := regexp.Compile("(?s)" + start + body.String() + end); err == nil {
			rules = append(rules, rule{re, rescues})
		}
	}
	return rules
}

// globToRegexp translates *, ? and [], where char stands for one character.
func globToRegexp(glob, char string, backslashEscapes bool) string {
	tokens := globTokens
	if backslashEscapes {
		tokens = ruleTokens
	}
	return tokens.ReplaceAllStringFunc(glob, func(token string) string {
		switch {
		case token == "*":
			return char + "*"
		case token == "?":
			return char
		case token[0] == '\\' && len(token) > 1:
			return regexp.QuoteMeta(token[1:])
		case token[0] == '[' && len(token) > 2:
			if members, negated := strings.CutPrefix(token[1:len(token)-1], "!"); negated {
				return "[^" + regexp.QuoteMeta(members) + "]"
			}
			return "[" + regexp.QuoteMeta(token[1:len(token)-1]) + "]"
		}
		return regexp.QuoteMeta(token)
	})
}
