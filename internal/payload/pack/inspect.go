package pack

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	lfsPointerStart   = "version https://git-lfs.github.com/spec/v1"
	maxLFSPointerSize = 1024
	// maxLocated is as many files as a report can show.
	maxLocated = 50
)

// Inspector looks in the files for what should not travel. A nil Inspector finds nothing.
type Inspector struct {
	tree      *tree.Tree
	scanner   *secretscan.Scanner
	allowKeys *ignore.Rules

	mu      sync.Mutex
	secrets map[int][]string // by the index of the file; "" is a private key
}

// NewInspector looks for what scanner knows. The files that allowKeys matches may hold a private key.
func NewInspector(t *tree.Tree, scanner *secretscan.Scanner, allowKeys *ignore.Rules) *Inspector {
	return &Inspector{tree: t, scanner: scanner, allowKeys: allowKeys, secrets: map[int][]string{}}
}

// inspect looks at the bytes of the file with that index, or at a part of them.
func (in *Inspector) inspect(index int, data []byte, whole bool) {
	if in == nil {
		return
	}
	e := in.tree.Entries[index]
	if whole && len(data) <= maxLFSPointerSize && bytes.HasPrefix(data, []byte(lfsPointerStart)) {
		in.tree.Warn(fault.Reject("lfs_pointer", "is a Git LFS pointer, not the file that it stands for").At(e.Path).
			WithHint("run git lfs pull, unless the task needs the pointer itself"))
	}
	for _, finding := range in.scanner.Scan(data) {
		if finding.Name == "" && (in.allowKeys.MatchFile(e.Path) || in.allowKeys.MatchFile(e.Source())) {
			continue
		}
		in.mu.Lock()
		if !slices.Contains(in.secrets[index], finding.Name) {
			in.secrets[index] = append(in.secrets[index], finding.Name)
		}
		in.mu.Unlock()
	}
}

// inspectSeam looks at where data follows tail, and returns the tail for the next part.
func (in *Inspector) inspectSeam(index int, tail, data []byte) []byte {
	if in == nil {
		return nil
	}
	reach := min(in.scanner.Reach(), len(data))
	tail = append(tail, data[:reach]...)
	in.inspect(index, tail, false)
	return append(tail[:0], data[len(data)-reach:]...)
}

func (in *Inspector) found() bool {
	if in == nil {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.secrets) > 0
}

// RefuseSecrets adds what was found to the tree's faults.
// It reads the guilty files again for line numbers, so that a clean build never counts lines.
func (in *Inspector) RefuseSecrets(ctx context.Context) {
	for count, index := range slices.Sorted(maps.Keys(in.secrets)) {
		e := in.tree.Entries[index]
		lines := map[string]int{}
		if count < maxLocated {
			findings, _ := in.scanner.ScanReader(&entryReader{ctx.Err, in.tree, e, 0}) // the fault stands without a line too
			for _, finding := range findings {
				lines[finding.Name] = finding.Line
			}
		}
		slices.Sort(in.secrets[index])
		for _, name := range in.secrets[index] {
			in.tree.Refuse(secretFault(e.Path, name).AtLine(e.Path, lines[name]))
		}
	}
}

func secretFault(path, variable string) *fault.Error {
	if variable == "" {
		return fault.Reject("private_key", "holds a private key").
			WithHint("if it is a test fixture, pass --allow-key %s; if not, remove it or leave it out with --exclude", tree.Pattern(path))
	}
	return fault.Reject("secret_value", "holds the value of the environment variable %s", variable).
		WithHint("take the value out, leave the file out with --exclude %s, or unset the variable if it is no secret", tree.Pattern(path))
}

// entryReader reads one file of a tree from its start.
type entryReader struct {
	cancelled func() error
	tree      *tree.Tree
	entry     *tree.Entry
	offset    int64
}

func (r *entryReader) Read(p []byte) (int, error) {
	p = p[:min(int64(len(p)), r.entry.Size()-r.offset)]
	if ok, _ := r.tree.Read(r.entry, p, r.offset); !ok || len(p) == 0 || r.cancelled() != nil {
		return 0, io.EOF
	}
	r.offset += int64(len(p))
	return len(p), nil
}
