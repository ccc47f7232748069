package gittest

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Repository is a public repository of a [Server]. Its default branch is main.
type Repository struct {
	Dir string // of the bare repository
	t   testing.TB
}

// Files maps the paths of a commit to their content.
type Files map[string]File

// File is an entry of a commit. Its zero Mode is a plain file.
type File struct{ Mode, Content string }

// Text returns a plain file.
func Text(content string) File { return File{Content: content} }

// Script returns an executable file.
func Script(content string) File { return File{"100755", content} }

// Link returns a symbolic link.
func Link(target string) File { return File{"120000", target} }

// Submodule returns a reference to a commit of another repository.
func Submodule() File { return File{"160000", strings.Repeat("1", 40)} }

// Dir returns the regular files of a directory, placed below prefix.
func Dir(t testing.TB, dir, prefix string) Files {
	t.Helper()
	files := Files{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		file := Text(string(content))
		if info.Mode()&0o100 != 0 {
			file = Script(file.Content)
		}
		files[path.Join(prefix, name)] = file
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// Repository creates the repository owner/name.
func (s *Server) Repository(name string) *Repository {
	s.t.Helper()
	r := &Repository{Dir: s.dir(name), t: s.t}
	if err := os.MkdirAll(r.Dir, 0o755); err != nil {
		s.t.Fatal(err)
	}
	r.Git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
	r.Git("config", "uploadpack.allowFilter", "true")
	return r
}

// Commit adds a commit with exactly these files to a branch, and returns its id. The same history gives the same ids.
func (r *Repository) Commit(branch string, files Files) string {
	r.t.Helper()
	ref := "refs/heads/" + branch
	var script strings.Builder
	fmt.Fprintf(&script, "commit %s\ncommitter test <test@example.invalid> 0 +0000\ndata 0\n", ref)
	if parent := r.Git("for-each-ref", "--format=%(objectname)", ref); parent != "" {
		fmt.Fprintf(&script, "from %s\ndeleteall\n", parent)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch file := files[name]; file.Mode {
		case "160000":
			fmt.Fprintf(&script, "M 160000 %s \"%s\"\n", file.Content, quote.Replace(name))
		case "":
			file.Mode = "100644"
			fallthrough
		default:
			fmt.Fprintf(&script, "M %s inline \"%s\"\ndata %d\n%s\n", file.Mode, quote.Replace(name), len(file.Content), file.Content)
		}
	}
	r.Feed(script.String(), "fast-import", "--quiet")
	return r.Git("rev-parse", ref)
}

// Git runs git in the repository and returns its output, trimmed.
func (r *Repository) Git(args ...string) string {
	r.t.Helper()
	return r.Feed("", args...)
}

// Feed is [Repository.Git] with a standard input.
func (r *Repository) Feed(stdin string, args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"--git-dir=" + r.Dir, "-c", "user.name=test", "-c", "user.email=test@example.invalid"}, args...)...)
	cmd.Env = isolated()
	cmd.Stdin = strings.NewReader(stdin)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, stderr.String())
	}
	return strings.TrimSpace(string(out))
}

func isolated() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
}
