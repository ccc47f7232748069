package collect

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// JobSummary returns the summary.json of one cell as far as one Job has run it. dir is the Job's results/EXECUTION, with
// its records of tries in ../../trials. If dir does not exist the summary has no trials, and tells a reader the whole plan.
func JobSummary(ctx context.Context, name string, terms *identity.Context, dir string, r *redact.Redactor) ([]byte, error) {
	s := evidence.New(terms, identity.DefaultContract())
	s.Cell = name
	s.Seal()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		c := runCell([]string{dir}, s, new(recordCache))
		if s, err = c.summarize(ctx, Options{Redactor: r}); err != nil {
			return nil, err
		}
	}
	return s.Line(), nil
}
