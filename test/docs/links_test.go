package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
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
	for _, page := range inTree("README.md", "docs/*/*.md", "docs/*/generated/*.md") {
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

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func inTree(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(filepath.Join(clitest.Root(), pattern))
		paths = append(paths, found...)
	}
	return paths
}
