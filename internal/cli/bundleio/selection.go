package bundleio

import (
	"errors"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxPatternFile = 1 << 20

// Selection is the flags that say which files of a directory count.
type Selection struct {
	Exclude     []string `sep:"none" placeholder:"PATTERN" nonempty:"" help:"Leave out what matches, in gitignore syntax. Repeatable."`
	ExcludeFrom []string `sep:"none" placeholder:"FILE" nonempty:"" help:"Read such patterns from FILE, one a line, ahead of those of --exclude. Repeatable."`
	FollowLinks bool     `help:"Take a copy of each symbolic link's target, which must lie inside the tree."`
}

// Options returns the build options that the flags stand for.
func (s Selection) Options(env *cli.Env) (bundle.BuildOptions, error) {
	options := bundle.BuildOptions{FollowLinks: s.FollowLinks, Warn: env.Warn}
	var faults fault.List
	for _, file := range s.ExcludeFrom {
		text, err := env.ReadText(file, "a file of patterns", maxPatternFile)
		if err != nil {
			return options, err
		}
		for i, line := range splitLines(string(text)) {
			_, err := ignore.Parse([]string{line})
			if f, bad := errors.AsType[*fault.Error](err); bad {
				faults.Add(f.AtLine(cli.InputName(file), i+1))
			}
			options.Exclude = append(options.Exclude, line)
		}
	}
	options.Exclude = append(options.Exclude, s.Exclude...)
	return options, faults.Err()
}

// splitLines takes CR for the line end only in a text without LF: macOS's ignore files have one inside a pattern.
func splitLines(text string) []string {
	if strings.Contains(text, "\n") {
		return strings.Split(text, "\n")
	}
	return strings.Split(text, "\r")
}
