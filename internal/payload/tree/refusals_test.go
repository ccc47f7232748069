package tree_test

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
)

func TestTheAdvisedPatternSparesTheNeighbours(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"d/\xe9\xe8", "d/\xe9.txt", "d/資料\u3000一.txt", "d/\n", "d/*", "d/keep.txt "} {
		word := new(tree.Options).Pattern(path)
		rules, err := ignore.Parse([]string{word})
		if err != nil || !rules.MatchFile(path) || rules.MatchFile("d/keep.txt") || rules.MatchFile("d/写真の二.txt") {
			t.Errorf("%q: %s, %v", path, word, err)
		}
	}
}
