package ledger

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/hfpipe/hfpipe/internal/run/layout"
)

// clearUnrecorded removes the results of an execution that no trial counts.
func (l *Ledger) clearUnrecorded(execution []*trial) error {
	counted := map[string]bool{}
	for _, t := range execution {
		if !t.pending() {
			counted[t.last().Dir] = true
		}
	}
	results := l.place.Results(execution[0].execution.ID)
	entries, err := l.out.List(results)
	for _, entry := range entries {
		if name := path.Join(results, entry.Name()); entry.IsDir() && !counted[name] {
			err = errors.Join(err, l.out.Remove(name))
		}
	}
	return err
}

// clearAttempts removes what a kill may have cut in the folders of the attempts so far.
func (l *Ledger) clearAttempts(records map[string]layout.Try) error {
	recorded := map[string]bool{}
	for _, try := range records {
		recorded[try.Dir] = true
	}
	folders, err := l.out.List(l.place.Dir())
	for _, folder := range folders {
		attempt := layout.AttemptOf(folder.Name())
		if attempt < 1 || attempt > l.attempt {
			continue
		}
		if attempt < l.attempt { // this one's heartbeat is being rewritten
			err = errors.Join(err, l.clearIfCut(l.place.Heartbeat(attempt)), l.clearIfCut(l.place.Completion(attempt)))
		}
		calls, listErr := l.out.List(l.place.CallsDir(attempt))
		err = errors.Join(err, listErr)
		for _, call := range calls {
			if call.IsDir() {
				err = errors.Join(err, l.clearCall(l.place.Call(attempt, call.Name()), recorded))
			}
		}
	}
	return err
}

// clearCall leaves only the config and the recorded tries of a call whose copy did not get as far as its log.
func (l *Ledger) clearCall(dir string, recorded map[string]bool) error {
	if _, err := os.Lstat(l.out.Path(path.Join(dir, layout.LogName))); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	entries, err := l.out.List(path.Join(dir, layout.JobDirName))
	for _, entry := range entries {
		if name := path.Join(dir, layout.JobDirName, entry.Name()); !recorded[name] {
			err = errors.Join(err, l.out.Remove(name))
		}
	}
	return errors.Join(err, l.clearIfCut(path.Join(dir, layout.ConfigName)))
}

func (l *Ledger) clearIfCut(name string) error {
	if data, err := os.ReadFile(l.out.Path(name)); err != nil || json.Valid(data) {
		return nil
	}
	return l.out.Remove(name)
}
