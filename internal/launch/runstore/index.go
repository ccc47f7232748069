package runstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Index is a directory in which this machine notes the runs that it submitted. "" is no index.
//
//	RUN_ID                  names the run's store; its mtime is that of the last submit
//	.trusted/RUN/DIGEST     a record that this machine wrote or the user approved; holds its plan digest and target
//	.deleted/RUN            the record of a deleted run, through which its results are still found
//
// RUN is the run id, an @ and a hash of the store, since two stores may each have a run of one id.
type Index string

// Note says to which store a run was submitted.
type Note struct {
	RunID, Store string
	Submitted    time.Time
}

func (i Index) notePath(runID string) string { return filepath.Join(string(i), runID) }

func (i Index) runPath(folder, store, runID string) string {
	return filepath.Join(string(i), folder, runID+"@"+canonical.SHA256([]byte(store))[:32])
}

func (i Index) write(path string, data []byte) error {
	if i == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(string(i)))
}

// Remember notes that a run was submitted to a store just now.
func (i Index) Remember(runID, store string) error {
	if i == "" {
		return nil
	}
	// Without this folder the note would pass for one of the first release: see [Index.Trust].
	if err := os.MkdirAll(i.runPath(trustedFolder, store, runID), 0o700); err != nil {
		return err
	}
	_ = os.Remove(i.runPath(deletedFolder, store, runID)) // its results belong to a run again
	return i.write(i.notePath(runID), []byte(store+"\n"))
}

// Lookup returns the note of a run.
func (i Index) Lookup(runID string) (Note, bool) {
	if i == "" || !manifest.IsRunID(runID) {
		return Note{}, false
	}
	store, readErr := os.ReadFile(i.notePath(runID))
	info, statErr := os.Stat(i.notePath(runID))
	if readErr != nil || statErr != nil {
		return Note{}, false
	}
	return Note{runID, strings.TrimSuffix(string(store), "\n"), info.ModTime()}, true
}

// Notes returns every note, the newest first.
func (i Index) Notes() (notes []Note) {
	entries, _ := os.ReadDir(string(i)) // an unreadable index only means that --store must be typed
	for _, entry := range entries {
		if note, found := i.Lookup(entry.Name()); found {
			notes = append(notes, note)
		}
	}
	slices.SortStableFunc(notes, func(a, b Note) int { return b.Submitted.Compare(a.Submitted) })
	return notes
}

// Forget removes what the index has of a run in a store.
func (i Index) Forget(runID, store string) {
	if i == "" {
		return
	}
	if note, found := i.Lookup(runID); found && note.Store == store {
		os.Remove(i.notePath(runID))
	}
	os.RemoveAll(i.runPath(trustedFolder, store, runID))
}

const trustedFolder = ".trusted"

// Trust is what this machine knows of a stored record.
type Trust int

// The degrees of trust.
const (
	Unknown  Trust = iota // it is not a record that this machine has noted
	Trusted               // this machine wrote it, or the user approved it
	Replaced              // this machine noted another plan or target under its id
)

// Approve notes a record as trusted.
func (i Index) Approve(store string, r Record) error {
	return i.write(i.approvalPath(store, r), []byte(r.identity()))
}

func (i Index) approvalPath(store string, r Record) string {
	return filepath.Join(i.runPath(trustedFolder, store, r.RunID), strings.TrimPrefix(r.Digest(), canonical.DigestPrefix))
}

func (r Record) identity() string { return r.PlanDigest + " " + r.Target + "\n" }

// Trust judges a record that was read from a store. stored says when the store last wrote it, or returns the zero time.
func (i Index) Trust(store string, r Record, stored func() time.Time) Trust {
	if i == "" {
		return Unknown
	}
	if _, err := os.Stat(i.approvalPath(store, r)); err == nil {
		return Trusted
	}
	folder := i.runPath(trustedFolder, store, r.RunID)
	approvals, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		// The first release noted only the store, just after it wrote the record. So an older record is the one that it wrote.
		if note, found := i.Lookup(r.RunID); found && note.Store == store {
			if written := stored(); !written.IsZero() && !written.After(note.Submitted) {
				_ = i.Approve(store, r) // or the comparison is made again
				return Trusted
			}
		}
	}
	sameRun := func(approval fs.DirEntry) bool {
		identity, _ := os.ReadFile(filepath.Join(folder, approval.Name()))
		return string(identity) == r.identity()
	}
	if len(approvals) > 0 && !slices.ContainsFunc(approvals, sameRun) {
		return Replaced
	}
	return Unknown
}

const deletedFolder = ".deleted"

// NoteDeleted keeps what is needed to open the target of a run that is being deleted.
func (i Index) NoteDeleted(store string, r Record) error {
	r.Requests, r.digest = r.Requests[:1], ""
	data, err := canonical.MarshalLine(r)
	if err != nil {
		return err
	}
	return i.write(i.runPath(deletedFolder, store, r.RunID), data)
}

// Deleted returns the runs of a store that [Index.NoteDeleted] has kept.
func (i Index) Deleted(store string) (records []Record) {
	for _, entry := range i.deleted() {
		path := filepath.Join(string(i), deletedFolder, entry.Name())
		data, _ := os.ReadFile(path)
		if r, err := Parse(data); err == nil && path == i.runPath(deletedFolder, store, r.RunID) {
			records = append(records, r)
		}
	}
	return records
}

// WasDeleted reports whether [Index.NoteDeleted] has kept a run of that id, of any store.
func (i Index) WasDeleted(runID string) bool {
	return slices.ContainsFunc(i.deleted(), func(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), runID+"@") })
}

func (i Index) deleted() []fs.DirEntry {
	if i == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(string(i), deletedFolder))
	return entries
}

// ForgetDeleted undoes [Index.NoteDeleted].
func (i Index) ForgetDeleted(store, runID string) {
	if i != "" {
		os.Remove(i.runPath(deletedFolder, store, runID))
	}
}
