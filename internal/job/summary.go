package job

import (
	"cmp"
	"context"

	"github.com/hfpipe/hfpipe/internal/eval/collect"
)

// controllers are the evidence's names for the targets.
var controllers = map[string]string{"local": "local", "ssh": "ssh", "hf": "hf-job"}

// summarize writes the evidence of each execution, from the masked copies, and returns the names of the files.
// An attempt that did not get as far as the kept trials leaves the summaries of the one before.
func (j *job) summarize(ctx context.Context) (names []string, err error) {
	if !j.recalled {
		return nil, nil
	}
	version := j.ledger.HarborVersion()
	for id, cell := range j.ledger.Executions {
		summary, err := collect.Execution{
			Run: j.Run, Cell: cell, Images: j.images, HarborVersion: version,
			Environment: j.harbor.Environment.Type, Controller: cmp.Or(controllers[j.Getenv("HFPIPE_TARGET")], j.Getenv("HFPIPE_CONTROLLER")),
		}.Summary(ctx, j.out.Path(j.place.Results(id)), j.out.Redactor())
		if err == nil {
			err = j.out.Write(j.place.Summary(id), summary)
		}
		if err != nil {
			return names, err
		}
		names = append(names, j.place.Summary(id))
	}
	return names, nil
}
