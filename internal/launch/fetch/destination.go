package fetch

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The state that a fetched directory keeps.
const (
	stateName    = ".hfpipe-fetch"
	identityName = "run.json"
	recordsName  = "records" // copies of the output's records, so that the next fetch downloads only new ones
	partsName    = "parts"   // files that have partly arrived
)

// Identity tells one run's results from another's. A run that was deleted and submitted again is another.
type Identity struct {
	RunID      string    `json:"run_id"`
	PlanDigest string    `json:"plan_digest"`
	Output     string    `json:"output"`
	Recorded   time.Time `json:"recorded,omitzero"`
}

// destination is a directory that is being filled, and is locked against other fetches.
type destination struct {
	name  string // as the user gave it
	final string
	dir   string // final, or its hidden sibling
	lock  *os.File
}

func openDestination(name string, run Identity) (_ *destination, err error) {
	if name == "" {
		return nil, fault.Usage("the destination is an empty name")
	}
	d := &destination{name: name, final: fsys.Clean(name)}
	d.dir = d.final
	if _, err := os.Lstat(d.final); errors.Is(err, fs.ErrNotExist) {
		d.dir = filepath.Join(filepath.Dir(d.final), stateName+"-"+canonical.SHA256([]byte(filepath.Base(d.final)))[:16])
	} else if err := d.checkExisting(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.stateDir(), 0o777); err != nil {
		return nil, d.uncreatable(err)
	}
	if d.lock, err = os.Open(d.dir); err != nil {
		return nil, err
	}
	if err := d.claim(run); err != nil {
		d.lock.Close()
		return nil, err
	}
	return d, nil
}

func (d *destination) stateDir() string { return filepath.Join(d.dir, stateName) }

func (d *destination) checkExisting() error {
	entries, err := os.ReadDir(d.final)
	switch {
	case errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist):
		return d.occupied("is not a directory, or lies below a file")
	case err != nil:
		return d.uncreatable(err)
	}
	if info, err := os.Stat(filepath.Join(d.stateDir(), identityName)); err == nil && info.Size() > 0 {
		return nil
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" && e.Name() != stateName }) {
		return d.occupied("is not empty, and holds no earlier fetch")
	}
	return nil
}

// claim locks the directory and marks it as the run's.
func (d *destination) claim(run Identity) error {
	// A file system without locks gives an error here, and is still good for one fetch at a time.
	if taken, err := fsys.TryLock(d.lock); !taken && err == nil {
		return fault.Env("destination_busy", "another fetch is writing there").At(d.name).WithHint("wait for it to end")
	}
	want, err := canonical.MarshalLine(run)
	if err != nil {
		return err
	}
	path := filepath.Join(d.stateDir(), identityName)
	switch found, _ := os.ReadFile(path); {
	case bytes.Equal(found, want):
		return nil
	case d.dir != d.final: // what a fetch of another run left under the hidden name
		if err := d.empty(); err != nil {
			return err
		}
	case len(found) > 0:
		return d.occupied("holds the results of another run")
	}
	return os.WriteFile(path, want, 0o666)
}

func (d *destination) empty() error {
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		err = errors.Join(err, stagedir.RemoveTree(filepath.Join(d.dir, entry.Name())))
	}
	return errors.Join(err, os.Mkdir(d.stateDir(), 0o777))
}

func (d *destination) occupied(why string) error {
	return fault.Reject("destination_exists", "the destination %s", why).At(d.name).
		WithHint("name a new or empty directory, or one that holds a fetch of this run")
}

func (d *destination) uncreatable(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	return fault.Env("io", "cannot create the destination: %w", errno).At(d.name).WithHint("name one in a directory that you can write to")
}

func (d *destination) commit() error {
	if err := os.RemoveAll(filepath.Join(d.stateDir(), partsName)); err != nil || d.dir == d.final {
		return err
	}
	err := syscall.Rename(d.dir, d.final) // os.Rename would refuse an empty directory that has appeared since
	if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR) {
		return d.occupied("was filled by someone else meanwhile")
	}
	return err
}

// discard removes a hidden directory from which nothing is worth resuming.
func (d *destination) discard() {
	if d.dir != d.final {
		_ = stagedir.RemoveTree(d.dir)
	}
}

func (d *destination) close() { d.lock.Close() }
