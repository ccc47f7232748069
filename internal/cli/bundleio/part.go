package bundleio

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxPathFile = 64 << 20

// Part is the flags that select a part of a bundle.
type Part struct {
	Only     []string `sep:"none" placeholder:"PATTERN" nonempty:"" help:"Read only what matches, from the root: a task, a path or a glob. The part is a bundle of its own. Repeatable."`
	OnlyFrom string   `placeholder:"FILE" nonempty:"" help:"Like --only, for the literal paths in FILE, one a line or separated by NULs."`
}

// Given reports whether the flags ask for a part.
func (p Part) Given() bool { return len(p.Only) > 0 || p.OnlyFrom != "" }

// Select returns the selection that the flags stand for.
func (p Part) Select(env *cli.Env) (bundle.Selection, error) {
	paths, err := ReadPaths(env, p.OnlyFrom)
	return bundle.Selection{Patterns: p.Only, Paths: paths}, err
}

// ReadPaths returns the paths in a file, or none if file is "". A file without any is an error, since it would select everything.
func ReadPaths(env *cli.Env, file string) ([]string, error) {
	if file == "" {
		return nil, nil
	}
	data, err := env.ReadFile(file, "a file of paths", maxPathFile)
	if err != nil {
		return nil, err
	}
	text, separators := string(data), "\x00"
	if !strings.Contains(text, separators) {
		text, separators = strings.TrimPrefix(text, "\uFEFF"), "\r\n"
	}
	paths := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
	if separators != "\x00" {
		paths = slices.DeleteFunc(paths, func(line string) bool { return strings.TrimSpace(line) == "" })
	}
	if len(paths) == 0 {
		return nil, fault.Reject("not_found", "lists no path").At(cli.InputName(file))
	}
	return paths, nil
}

// WriteSizes writes a line for each file: its size in bytes, a tab, and its path.
func WriteSizes(w io.Writer, entries []bundle.Entry) error {
	out := bufio.NewWriter(w)
	for _, e := range entries {
		if !e.Dir {
			fmt.Fprintf(out, "%d\t%s\n", e.Bytes, fault.Quote(e.Path))
		}
	}
	return out.Flush()
}
