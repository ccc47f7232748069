package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	prose := func(path string) string { return codeBlock.ReplaceAllString(read(t, path), "") }
	for _, page := range inTree("README.md", "docs/*/*.md") {
		for _, match := range link.FindAllStringSubmatch(prose(page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			isAnchor := func(title []string) bool {
				return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == anchor
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(target), -1), isAnchor) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(page), match[0][1:])
			}
		}
	}
}
