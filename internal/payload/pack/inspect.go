package pack

import (
	"bytes"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	lfsPointerStart   = "version https://git-lfs.github.com/spec/v1"
	maxLFSPointerSize = 1024
	appleDoubleMagic  = "\x00\x05\x16\x07"
)

// What a file's content can show, beside the value of a variable, which no build lets pass.
const (
	hasPrivateKey cache.Marks = 1 << iota
	hasGitHubToken
	hasGitLabToken
	isLFSPointer
	isAppleDouble
)

// fixtureMarks has the findings that a fixture may hold.
var fixtureMarks = map[string]cache.Marks{
	secretscan.PrivateKey: hasPrivateKey, secretscan.GitHubToken: hasGitHubToken, secretscan.GitLabToken: hasGitLabToken,
}

// Inspector looks in the files for what should not travel. A nil Inspector finds nothing.
type Inspector struct {
	tree      *tree.Tree
	scanner   *secretscan.Scanner
	allowKeys *ignore.Rules

	mu      sync.Mutex
	marks   map[int]cache.Marks // by the index of the file
	secrets map[int][]string    // the findings that are not allowed, by name
}

// NewInspector looks for what scanner knows. The files that allowKeys matches may hold a private key or a Git token.
func NewInspector(t *tree.Tree, scanner *secretscan.Scanner, allowKeys *ignore.Rules) *Inspector {
	return &Inspector{tree: t, scanner: scanner, allowKeys: allowKeys, marks: map[int]cache.Marks{}, secrets: map[int][]string{}}
}

// inspect looks at the bytes of the file with that index, or at a part of them.
func (in *Inspector) inspect(index int, data []byte, whole bool) {
	if in == nil {
		return
	}
	var marks cache.Marks
	if whole && len(data) <= maxLFSPointerSize && bytes.HasPrefix(data, []byte(lfsPointerStart)) {
		marks |= isLFSPointer
	}
	if whole && bytes.HasPrefix(data, []byte(appleDoubleMagic)) {
		marks |= isAppleDouble
	}
	for _, finding := range in.scanner.Scan(data) {
		if mark, ok := fixtureMarks[finding.Name]; ok {
			marks |= mark
		} else {
			in.addSecret(index, finding.Name)
		}
	}
	in.judge(index, marks)
}

// judge takes marks that were seen now, or by an earlier build.
func (in *Inspector) judge(index int, marks cache.Marks) {
	if marks == 0 {
		return
	}
	in.mu.Lock()
	in.marks[index] |= marks
	in.mu.Unlock()
	for name, mark := range fixtureMarks {
		if marks&mark != 0 && !in.isFixture(in.tree.Entries[index]) {
			in.addSecret(index, name)
		}
	}
}

func (in *Inspector) isFixture(e *tree.Entry) bool {
	return in.allowKeys.MatchFile(in.tree.Options.Local(e.Path)) || in.allowKeys.MatchFile(e.Source())
}

func (in *Inspector) addSecret(index int, name string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.Contains(in.secrets[index], name) {
		in.secrets[index] = append(in.secrets[index], name)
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

// Report adds what was found to the tree's faults and warnings.
// It reads the refused files again for line numbers, so that a clean build never counts lines.
func (in *Inspector) Report(ctx context.Context) {
	for _, index := range slices.Sorted(maps.Keys(in.secrets)) {
		e := in.tree.Entries[index]
		lines := map[string]int{}
		findings, _ := in.scanner.ScanReader(&entryReader{ctx.Err, in.tree, e, 0}) // the fault stands without a line too
		for _, finding := range findings {
			lines[finding.Name] = finding.Line
		}
		slices.Sort(in.secrets[index])
		for _, name := range in.secrets[index] {
			in.tree.Refuse(in.secretFault(e.Path, name).AtLine(e.Path, lines[name]))
		}
	}
	in.warn()
}

func (in *Inspector) allowing(path string) string {
	return in.tree.Options.Setting("--allow-key", "allow_keys", in.tree.Options.Pattern(path))
}

func (in *Inspector) secretFault(path, name string) *fault.Error {
	options := &in.tree.Options
	switch _, fixture := fixtureMarks[name]; {
	case name == secretscan.PrivateKey:
		return options.OrExclude(fault.Reject("private_key", "holds a private key").At(path),
			"if it is a test fixture, allow it with "+in.allowing(path)+"; if not, remove it")
	case fixture:
		return options.OrExclude(fault.Reject("git_token", "holds %s", name).At(path),
			"if it is made up, allow it with "+in.allowing(path)+"; if not, remove it")
	}
	noSecret := "say so with " + options.Setting("--not-secret", "not_secret", name)
	if secretscan.IsGitCredential(name) {
		noSecret = "unset it"
	}
	return options.OrExclude(fault.Reject("secret_value", "holds the value of the environment variable %s", name).At(path),
		"if the variable is no secret, "+noSecret+"; if it is, take the value out of the file")
}

func (in *Inspector) warn() {
	options := &in.tree.Options
	for index, marks := range in.marks {
		e := in.tree.Entries[index]
		if marks&isLFSPointer != 0 {
			in.tree.Warn(fault.Reject("lfs_pointer", "is a Git LFS pointer, not the file that it stands for").At(e.Path).
				WithHint("run git lfs pull, unless the task needs the pointer itself"))
		}
		if marks&isAppleDouble != 0 && strings.HasPrefix(path.Base(e.Path), "._") {
			in.tree.Warn(fault.Reject("apple_double", "is metadata that macOS added, and changes the digest of its task").At(e.Path).
				WithHint("leave such files out with %s", options.Excluding("._*")))
		}
	}
	for _, e := range in.tree.Entries {
		if e.Size() > 0 && isCredentialStore(e.Path) && !in.isFixture(e) {
			in.tree.Warn(options.OrExclude(fault.Reject("credential_file", "is named like a file of credentials, and is bundled").At(e.Path),
				"if it holds none, allow it with "+in.allowing(e.Path)))
		}
	}
}

func isCredentialStore(file string) bool {
	dir, name := path.Split(file)
	switch name {
	case ".git-credentials", ".netrc", "_netrc", ".pypirc", ".npmrc", ".pgpass", ".env", ".env.local", ".env.production":
		return true
	case "credentials", "config.json", "hosts.yml", "token":
		return slices.Contains([]string{".aws/credentials", "git/credentials", ".docker/config.json", "gh/hosts.yml", "huggingface/token"}, path.Base(dir)+"/"+name)
	}
	return false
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
