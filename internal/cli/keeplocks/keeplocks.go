// Package keeplocks finds the source locks that the --keep operands of hf-stage gc name.
//
// A lock that is overlooked costs a bundle, so doubt is an error. In a folder, at any depth and through links,
// every source lock counts whatever its name, and so does the source_lock of a plan or a run lock,
// with the bundles of its agents, whose locks here have only a content digest.
// A file named *.json or *.lock must be JSON, and so must an object that speaks of a lock;
// a folder must hold a lock.
package keeplocks

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/contentdigest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	// maxJSONBytes bounds a plan or a run lock.
	maxJSONBytes = 256 << 20
	// maxOtherBytes is how much of a file with any other name is read to see whether it is a JSON object.
	maxOtherBytes = 64 << 10

	lockSchemaFamily = "harbor-hf/benchmark-source-lock/"
)

// Locks returns a function that finds the locks anew at each call. readOnce reads an operand that is
// neither a file nor a folder, such as a pipe or "-", whose lock is then remembered.
func Locks(operands []string, readOnce func(operand string) (source.Lock, error)) func() ([]source.Lock, error) {
	remembered := map[string]source.Lock{}
	return func() ([]source.Lock, error) {
		var all []source.Lock
		var faults fault.List
		for _, operand := range operands {
			if operand == "" {
				return nil, fault.Usage("--keep is empty").WithHint("name a source lock, or a folder that holds some")
			}
			if info, err := os.Stat(operand); operand != "-" && err == nil && (info.IsDir() || info.Mode().IsRegular()) {
				all = append(all, find(operand, &faults)...)
				continue
			}
			lock, ok := remembered[operand]
			if !ok {
				var err error
				if lock, err = readOnce(operand); err != nil {
					return nil, err
				}
				remembered[operand] = lock
			}
			all = append(all, lock)
		}
		return all, faults.Err()
	}
}

func find(operand string, faults *fault.List) []source.Lock {
	s := search{operand: operand, faults: faults, seen: map[string]bool{}}
	s.visit(operand)
	if len(s.locks) == 0 && !s.failed {
		faults.Add(fault.Reject("lock_invalid", "it holds no source lock").At(operand).WithHint("check the path, or drop this --keep"))
	}
	return s.locks
}

type search struct {
	operand string
	faults  *fault.List
	failed  bool
	seen    map[string]bool // folders, by their real path
	locks   []source.Lock
}

func (s *search) visit(path string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		err = s.visitFolder(path)
	case info.Mode().IsRegular():
		err = s.visitFile(path)
	}
	if err == nil {
		return
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	s.failed = true
	s.faults.Add(fault.Reject("lock_unreadable", "%w", err).At(path).WithHint("it may protect any bundle, so none is collected: restore it, or move it away"))
}

func (s *search) visitFolder(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || s.seen[resolved] {
		return err
	}
	s.seen[resolved] = true
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Name() != ".git" {
			s.visit(path + string(filepath.Separator) + entry.Name())
		}
	}
	return err
}

func (s *search) visitFile(path string) error {
	mustBeJSON := path == s.operand || strings.HasSuffix(path, ".json") || strings.HasSuffix(path, ".lock")
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxOtherBytes))
	if err == nil && len(data) == maxOtherBytes && (mustBeJSON || mayBeObject(data)) {
		data, err = io.ReadAll(io.MultiReader(bytes.NewReader(data), io.LimitReader(f, maxJSONBytes-maxOtherBytes)))
	}
	if err != nil {
		return err
	}
	lock, err := parse(data)
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	switch {
	case lock != nil:
		s.locks = append(s.locks, *lock)
		for _, digest := range contentdigest.All(data) {
			if digest != lock.Source.ContentDigest {
				s.locks = append(s.locks, source.NewLock(source.Source{Type: source.Bundle, ContentDigest: digest}))
			}
		}
	case notJSON && !mustBeJSON && !speaksOfLock(data):
		return nil
	case err == nil && strings.HasSuffix(path, "source.lock.json"):
		return errors.New("not a source lock")
	}
	return err
}

// parse returns the lock that data is or has, and nil for any other JSON. Spelling does not matter, as no digest is taken.
func parse(data []byte) (*source.Lock, error) {
	var document struct {
		SchemaVersion string          `json:"schema_version"`
		Source        json.RawMessage `json:"source"`
		SourceLock    json.RawMessage `json:"source_lock"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &document)
	if _, notJSON := errors.AsType[*json.SyntaxError](err); notJSON {
		return nil, fault.Reject("lock_invalid", "not JSON: %w", err)
	}
	if !strings.HasPrefix(document.SchemaVersion, lockSchemaFamily) {
		if document.SourceLock == nil {
			return nil, nil
		}
		inner := document.SourceLock
		document.SchemaVersion, document.Source = "", nil
		_ = json.Unmarshal(inner, &document) // what is no lock fails below
	}
	lock := source.Lock{SchemaVersion: document.SchemaVersion}
	_ = json.Unmarshal(document.Source, &lock.Source)
	if lock, err = source.ParseLock(lock.Bytes()); err != nil {
		return nil, err
	}
	return &lock, nil
}

func mayBeObject(start []byte) bool {
	start = bytes.TrimLeft(start, "\uFEFF \t\r\n")
	return len(start) == 0 || start[0] == '{'
}

func speaksOfLock(data []byte) bool {
	return mayBeObject(data) && bytes.Contains(data, []byte(lockSchemaFamily))
}
