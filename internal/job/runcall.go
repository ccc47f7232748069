package job

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// How much of Harbor's last words go into a message.
const tailLines, tailBytes = 6, 1200

// runCall runs Harbor once and records what came of each trial. An error ends the Job.
func (j *job) runCall(ctx context.Context, c *ledger.Call, model inference.Access) error {
	config, err := j.writeConfig(c, model.BaseURL)
	if err != nil {
		return err
	}
	cmd, err := j.harbor.Prepare(c, config, model)
	if err != nil {
		return blameScratch(err)
	}
	logFile, err := os.OpenFile(filepath.Join(j.harbor.CallDir(c), layout.LogName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return blameScratch(err)
	}
	defer logFile.Close()
	tail := &redact.Tail{Lines: tailLines, Bytes: tailBytes}
	log := j.out.Redactor().LineWriter(io.MultiWriter(tail, echo{j.Messages}, logFile))

	j.Messages.Note("call", "%s: starting Harbor on %d trials of %s", c.Name, c.Size(), c.Cell.Agent.ID)
	harbor, err := process.Start(cmd, log)
	if err != nil {
		return fault.Env("harbor_missing", "cannot start Harbor: %w", err)
	}
	collector := j.ledger.Collector(c, j.harbor.JobDir(c))
	stopped := harbor.Watch(ctx, j.Grace, collector.Sweep)
	_ = log.Close() // the log is no result

	end := ledger.Interrupted
	if !stopped && ctx.Err() == nil {
		end = j.ending(c, collector, harbor.Err(), tail.String())
	}
	if err = collector.Finish(end); err == nil {
		err = j.out.Copy(logFile.Name(), j.ofCall(c, layout.LogName))
	}
	if err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.stranded = true
		return err
	}
	os.RemoveAll(j.harbor.JobDir(c))
	os.RemoveAll(j.harbor.CallDir(c))
	return collector.Err()
}

// ending says how a call ended that nobody stopped. A full disk is no fault of its trials, and costs them no try.
func (j *job) ending(c *ledger.Call, collector *ledger.Collector, exit error, lastWords string) ledger.Ending {
	if collector.Sweep() && !collector.AllRewarded() {
		if full := j.scratchFull(); full != nil {
			j.trouble(full)
			return ledger.Interrupted
		}
	}
	if exit == nil {
		return ledger.Finished
	}
	j.trouble(fault.Env("harbor_failed", "Harbor ended with %w: %s", exit, cmp.Or(strings.TrimSpace(lastWords), "it said nothing")).
		WithHint("its log is %s in the output", j.ofCall(c, layout.LogName)))
	return ledger.Crashed
}

// ofCall names a file of a call in the output.
func (j *job) ofCall(c *ledger.Call, name string) string {
	return path.Join(j.place.Call(j.attempt.Attempt, c.Name), name)
}

// writeConfig puts a call's config into the output, and returns it unmasked.
func (j *job) writeConfig(c *ledger.Call, baseURL string) ([]byte, error) {
	config, err := j.harbor.Config(c, baseURL)
	if err != nil {
		return nil, err
	}
	return config, j.out.Write(j.ofCall(c, layout.ConfigName), config)
}

// echo shows Harbor's output, which comes in whole lines, among the Job's own messages.
type echo struct{ Messages }

func (e echo) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		if line = strings.TrimRight(line, " \r\n"); line != "" {
			e.Note("harbor_output", "harbor: %s", line)
		}
	}
	return len(p), nil
}
