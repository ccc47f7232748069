package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Recall takes over the tries of earlier attempts, and clears what one of them left half copied.
func (l *Ledger) Recall() error {
	records, err := l.readTries()
	if err != nil {
		return err
	}
	for _, t := range l.trials {
		for t.pending() {
			try, ok := records[l.place.Try(t.ID, len(t.tries)+1)]
			if !ok {
				break
			}
			if _, redone := records[l.place.Try(t.ID, len(t.tries)+2)]; redone && try.Problem == nil {
				try.Problem = &layout.Problem{Code: "result_lost"} // an earlier attempt found that out
			} else if try.Problem == nil {
				if try.Problem, err = l.recheck(t, try); err != nil {
					return err
				}
			}
			l.add(t, try)
		}
	}
	for _, group := range l.byExecution() {
		if err := l.clearUnrecorded(group); err != nil {
			return err
		}
	}
	if err := l.clearAttempts(records); err != nil {
		return err
	}
	if counts := l.Counts(); len(records) > 0 {
		l.note("resumed", "earlier attempts completed %d of %d trials; %d are pending", counts.Completed, counts.Planned, counts.Pending())
	}
	return nil
}

// readTries returns the whole records by name. One that is cut was not written.
func (l *Ledger) readTries() (map[string]layout.Try, error) {
	planned := map[string]string{}
	for _, t := range l.trials {
		planned[t.ID] = t.Digest
	}
	entries, err := l.out.List(l.place.TriesDir())
	records := map[string]layout.Try{}
	for _, entry := range entries {
		name := path.Join(l.place.TriesDir(), entry.Name())
		try, err := output.ReadRecord(l.out.Path(l.place.TriesDir()), entry.Name(), layout.ParseTry)
		switch {
		case fault.CodeOf(err) == "bad_record":
		case err != nil:
			return nil, fmt.Errorf("%s: %w", name, err)
		case planned[try.TrialID] != try.TrialDigest:
			return nil, fault.Reject("foreign_output", "it records a trial that this run does not have").At(name).
				WithHint("another plan was run under this run id; choose another id or another output")
		default:
			records[name] = try
		}
	}
	return records, err
}

// recheck judges a kept trial again, and returns why it no longer counts. A disk that fails is no such reason.
func (l *Ledger) recheck(t *trial, try layout.Try) (*layout.Problem, error) {
	dir := l.out.Path(path.Join(l.place.Results(t.execution.ID), path.Base(try.Dir)))
	lock, err := output.ReadRecord(dir, harbor.LockName, harbor.ParseTrialLock)
	if err == nil {
		f := l.judge(t, lock, dir)
		if f == nil {
			return nil, nil
		}
		err = f
	}
	if _, fromDisk := errors.AsType[*os.PathError](err); fromDisk && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Env("io", "cannot read a kept trial: %w", err).At(try.Dir)
	}
	lost := fault.Env("result_lost", "the kept result of %s is gone or damaged: %w", t, err)
	l.out.Warn(lost)
	return l.out.Problem(lost), nil
}
