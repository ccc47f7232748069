package launcher

import (
	"cmp"
	"context"
	"slices"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// maxCarriedBatchBytes bounds the temporary file of one batch, unless a single try is larger.
const maxCarriedBatchBytes = 256 << 20

// copy writes the tries to the new run's output, so that it stays whole when the other runs are deleted.
// A batch is named by its tries, so a submit that was cut short is continued.
func (c *carry) copy(ctx context.Context) error {
	if len(c.sources) == 0 {
		return nil
	}
	names, err := c.to.outputNames(ctx)
	if err != nil {
		return err
	}
	var done, total int64
	for _, source := range c.sources {
		total += bytesOf(source.tries)
	}
	progress := c.to.Progress("copying the reused trials")
	for _, source := range c.sources {
		for _, tries := range batchesOf(source.tries) {
			listed, err := canonical.Marshal(tries)
			if err != nil {
				return err
			}
			record, archive := tries[0].Job.Batch("reused-" + canonical.SHA256(listed)[:16])
			if _, copied := slices.BinarySearch(names, record); !copied {
				if err := c.writeBatch(ctx, source.output.open, tries, record, archive); err != nil {
					return err
				}
			}
			done += bytesOf(tries)
			progress(done, total)
		}
	}
	return nil
}

func (c *carry) writeBatch(ctx context.Context, open results.Opener, tries []layout.Try, record, archive string) error {
	spool, err := fsys.NewSpool()
	if err != nil {
		return err
	}
	defer spool.Close()
	batch, err := results.Write(ctx, spool, open, c.to.run.PlanDigest, tries)
	if err != nil {
		return err
	}
	data, err := canonical.MarshalLine(batch)
	if err != nil {
		return err
	}
	if err := c.to.target.WriteOutput(ctx, archive, objects.Content{Data: spool.File, Size: batch.ArchiveBytes, SHA256: batch.ArchiveSHA256}); err != nil {
		return err
	}
	return c.to.target.WriteOutput(ctx, record, objects.Bytes(data))
}

// batchesOf cuts tries into batches of one Job each. Neighbours in an old archive stay together, so that few reads do.
func batchesOf(tries []layout.Try) (batches [][]layout.Try) {
	tries = slices.SortedStableFunc(slices.Values(tries), func(a, b layout.Try) int {
		return cmp.Or(cmp.Compare(a.Job.Wave, b.Job.Wave), cmp.Compare(spanOf(a).Archive, spanOf(b).Archive), cmp.Compare(spanOf(a).Offset, spanOf(b).Offset))
	})
	start, size := 0, int64(0)
	for i, try := range tries {
		size += spanOf(try).Bytes
		if last := i == len(tries)-1; last || tries[i+1].Job != try.Job || i+1-start == layout.MaxBatchTries || size >= maxCarriedBatchBytes {
			batches, start, size = append(batches, tries[start:i+1]), i+1, 0
		}
	}
	return batches
}

func spanOf(try layout.Try) layout.Span {
	if try.Files == nil {
		return layout.Span{}
	}
	return *try.Files
}

func bytesOf(tries []layout.Try) (total int64) {
	for _, try := range tries {
		total += spanOf(try).Bytes
	}
	return total
}
