package gitpin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"

var oneTask = gittest.Files{"tasks/a/task.toml": gittest.Text("a\n")}

func TestMain(m *testing.M) {
	_ = os.Setenv("HFPIPE_RETRY_DELAY", "1ms")
	m.Run()
}

func serve(t *testing.T) (*gittest.Server, *gittest.Repository) {
	t.Parallel()
	server := gittest.NewServer(t)
	return server, server.Repository("acme/bench")
}

// faultsOf returns "code path" for each fault in err.
func faultsOf(err error) []string {
	var all []*fault.Error
	if list, ok := errors.AsType[*fault.List](err); ok {
		all = list.Faults
	} else if one, ok := errors.AsType[*fault.Error](err); ok {
		all = append(all, one)
	} else if err != nil {
		return []string{err.Error()}
	}
	var lines []string
	for _, f := range all {
		lines = append(lines, strings.TrimSpace(f.Code+" "+f.Path))
	}
	return lines
}

func wantFaults(t *testing.T, err error, want ...string) {
	t.Helper()
	if got := faultsOf(err); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q\n%v", got, want, err)
	}
}

func readTree(t *testing.T, dir string) gittest.Files {
	t.Helper()
	files := gittest.Files{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			files[name] = gittest.Link(target)
			return nil
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = gittest.File{Mode: strings.TrimPrefix(fmt.Sprintf("100%o", info.Mode()), "100644"), Content: string(content)}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestCheckoutHasTheCommittedBytesAndModes(t *testing.T) {
	want := gittest.Files{
		".gitattributes":    gittest.Text("* text eol=crlf ident export-subst\nhidden export-ignore\n"),
		"a/unix.txt":        gittest.Text("one\n$Id$ $Format:%H$\n"),
		"a/run.sh":          gittest.Script("#!/bin/sh\n"),
		"a/empty":           gittest.Text(""),
		"a/buffer":          gittest.Text(strings.Repeat("x", 256<<10)),
		"a/large":           gittest.Text(strings.Repeat("0123456789", 100_000)),
		"a/new\nline \"é\"": gittest.Text("odd\n"),
		"a/up":              gittest.Link("../hidden"),
		"dangling":          gittest.Link("a/built/later"),
		"hidden":            gittest.Text("kept\n"),
	}
	for _, filter := range []string{"true", "false"} {
		for _, dir := range []string{"tasks", "deep/-x :(glob)*"} {
			t.Run("filter "+filter+" "+dir, func(t *testing.T) {
				server, repo := serve(t)
				repo.Git("config", "uploadpack.allowFilter", filter)
				files := gittest.Files{dir + "2/other": gittest.Text("no\n"), "vendor": gittest.Submodule(), "out": gittest.Link("/etc")}
				for name, file := range want {
					files[dir+"/"+name] = file
				}
				commit := repo.Commit("main", files)
				repo.Commit("main", oneTask)
				out := filepath.Join(t.TempDir(), "out")
				lock, err := Pin(t.Context(), "acme/bench", commit, dir, Options{Mirror: server.URL, Checkout: out})
				if err != nil || lock.Source.Revision != commit || lock.Source.Path != dir {
					t.Fatalf("got %+v, %v", lock, err)
				}
				if got := readTree(t, out); !maps.Equal(got, want) {
					t.Errorf("got %.80q", got)
				}
			})
		}
	}
}

func TestOnlyThePinnedFolderOfOneCommitIsFetched(t *testing.T) {
	server, repo := serve(t)
	parent := repo.Commit("main", gittest.Files{"old": gittest.Text("old")})
	commit := repo.Commit("main", gittest.Files{"tasks/in": gittest.Text("in"), "out": gittest.Text("out")})
	r, err := newRepository(t.Context(), "acme/bench", server.URL, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer r.git.Close()
	wantFaults(t, r.fetchCommit(t.Context(), commit))
	f, err := r.readFolder(t.Context(), commit, "tasks")
	wantFaults(t, errors.Join(err, r.check(t.Context(), f)))
	has := func(revision string) bool {
		objects, err := r.git.Output(t.Context(), r.local("cat-file", "--batch-all-objects", "--batch-check"))
		wantFaults(t, err)
		return strings.Contains(objects, repo.Git("rev-parse", revision))
	}
	if has("main:tasks/in") {
		t.Error("the check fetched a file")
	}
	wantFaults(t, r.checkout(t.Context(), f, t.TempDir(), nil))
	if !has("main:tasks/in") || has("main:out") || has(parent) {
		t.Error("the checkout fetched more or less than its folder")
	}
}

func TestRevisions(t *testing.T) {
	server, repo := serve(t)
	first := repo.Commit("main", oneTask)
	second := repo.Commit("main", oneTask)
	repo.Git("tag", "light", first)
	repo.Git("tag", "-a", "-m", "v1", "v1", first)
	repo.Git("tag", "both", first)
	repo.Git("branch", "both", second)
	repo.Git("update-ref", "refs/heads/-x;$(id)", first)
	repo.Git("branch", "nested/refs/heads/tail", first)
	for revision, want := range map[string]string{
		"main": second, "HEAD": second, "light": first, "v1": first, "refs/tags/both": first, "-x;$(id)": first,
		strings.ToUpper(first):            first,
		"both":                            "git_revision_ambiguous",
		"tail":                            "git_revision_missing",
		"ma*":                             "git_revision_missing",
		first[:12]:                        "git_revision_missing",
		strings.Repeat("1", 40):           "git_revision_missing",
		repo.Git("rev-parse", "v1"):       "git_revision_missing",
		repo.Git("rev-parse", "v1:tasks"): "git_revision_missing",
		"":                                "source_invalid",
	} {
		lock, err := Pin(t.Context(), "https://github.com/acme/bench.git", revision, "tasks", Options{Mirror: server.URL + "/"})
		if got := lock.Source.Revision + fault.CodeOf(err); got != want || err == nil && lock.Source.Repository != "acme/bench" {
			t.Errorf("%q: got %+v, %v, want %s", revision, lock.Source, err, want)
		}
	}
}

func TestAllThatIsNotWholeIsRefusedByName(t *testing.T) {
	server, repo := serve(t)
	repo.Commit("main", gittest.Files{
		".gitattributes":             gittest.Text("[attr]big filter=lfs -text\n*.bin big\n"),
		"set/.gitattributes":         gittest.Text("*.onnx filter=lfs\n"),
		"set/tasks/a/.gitattributes": gittest.Text("small.bin -filter\n"),
		"set/tasks/a/small.bin":      gittest.Text("real"),
		"set/tasks/a/data.bin":       gittest.Text(pointer),
		"set/tasks/b/model.onnx":     gittest.Text(pointer),
		"set/tasks/b/lib":            gittest.Submodule(),
		"set/tasks/b/out":            gittest.Link("../../README"),
		"set/elsewhere.bin":          gittest.Text(pointer),
		"alias":                      gittest.Link("set"),
	})
	for dir, want := range map[string][]string{
		"set/tasks":             {"git_lfs set/tasks/a/data.bin", "git_submodule set/tasks/b/lib", "git_lfs set/tasks/b/model.onnx", "git_unsafe_link set/tasks/b/out"},
		"set/tasks/b/lib":       {"git_submodule set/tasks/b/lib"},
		"set/tasks/a/small.bin": {"git_path_missing set/tasks/a/small.bin"},
		"alias":                 {"git_path_missing alias"},
		"alias/tasks":           {"git_path_missing alias/tasks"},
		"se*":                   {"git_path_missing se*"},
	} {
		parent := t.TempDir()
		for _, out := range []string{"", filepath.Join(parent, "out")} {
			_, err := Pin(t.Context(), "acme/bench", "main", dir, Options{Mirror: server.URL, Checkout: out})
			wantFaults(t, err, want...)
		}
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Errorf("%s left %v", dir, left)
		}
	}
}

func TestAPointerThatLFSDoesNotTrackIsAWarning(t *testing.T) {
	server, repo := serve(t)
	repo.Commit("main", gittest.Files{"tasks/a/fixture": gittest.Text(pointer)})
	var warned error
	_, err := Pin(t.Context(), "acme/bench", "main", "tasks", Options{Mirror: server.URL, Checkout: t.TempDir(), Warn: func(f *fault.Error) { warned = f }})
	wantFaults(t, err)
	wantFaults(t, warned, "lfs_pointer tasks/a/fixture")
}

func TestReservedNamesAreRefused(t *testing.T) {
	server, repo := serve(t)
	blob := repo.Feed("x", "hash-object", "-w", "--stdin")
	for _, name := range []string{"..", ".GIT"} {
		tasks := repo.Feed("100644 blob "+blob+"\t"+name+"\n", "mktree")
		commit := repo.Git("commit-tree", "-m", "odd", repo.Feed("040000 tree "+tasks+"\ttasks\n", "mktree"))
		_, err := Pin(t.Context(), "acme/bench", commit, "tasks", Options{Mirror: server.URL, Checkout: t.TempDir()})
		wantFaults(t, err, "git_unsafe_path tasks/"+name)
	}
}

func TestWhatTheServerAnswers(t *testing.T) {
	server, repo := serve(t)
	commit := repo.Commit("main", oneTask)
	for status, want := range map[int]string{401: "git_not_public", 403: "git_not_public", 404: "git_not_public", 429: "git_failed", 503: "git_failed"} {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(status); return true })
		for _, revision := range []string{commit, "main"} {
			before := len(server.Requests())
			_, err := Pin(t.Context(), "acme/bench", revision, "tasks", Options{Mirror: server.URL})
			wantFaults(t, err, want+" acme/bench")
			if tries := len(server.Requests()) - before; tries != map[string]int{"git_not_public": 1, "git_failed": 6}[want] {
				t.Errorf("status %d: %d requests", status, tries)
			}
		}
	}
}

func TestAnyOneFailureOfTheServerIsRetried(t *testing.T) {
	server, repo := serve(t)
	repo.Commit("main", oneTask)
	failures := []func(http.ResponseWriter){
		func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) },
		func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	}
	for victim := int32(1); ; victim++ {
		var requests atomic.Int32
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			if requests.Add(1) != victim {
				return false
			}
			failures[victim%3](w)
			return true
		})
		out := filepath.Join(t.TempDir(), "out")
		if _, err := Pin(t.Context(), "acme/bench", "main", "tasks", Options{Mirror: server.URL, Checkout: out}); err != nil || len(readTree(t, out)) != 1 {
			t.Errorf("with request %d failed: %v", victim, err)
		}
		if requests.Load() < victim {
			return
		}
	}
}

func TestAStalledServerTimesOut(t *testing.T) {
	server, repo := serve(t)
	commit := repo.Commit("main", oneTask)
	r, err := newRepository(t.Context(), "acme/bench", server.URL, 3*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	defer r.git.Close()
	server.Intercept(gittest.Stall)
	r.absent = map[string]bool{commit: true}
	wantFaults(t, r.fetchBlobs(t.Context(), []entry{{id: commit}}), "git_timeout acme/bench")
	r.timeout = 100 * time.Millisecond
	wantFaults(t, r.fetchCommit(t.Context(), commit), "git_timeout acme/bench")
}

func TestCancellingDropsTheConnection(t *testing.T) {
	server, _ := serve(t)
	ctx, cancel := context.WithCancel(t.Context())
	dropped := make(chan bool)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		defer close(dropped)
		cancel()
		return gittest.Stall(w, r)
	})
	if _, err := Pin(ctx, "acme/bench", "main", "tasks", Options{Mirror: server.URL}); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	select {
	case <-dropped:
	case <-time.After(time.Minute):
		t.Error("git's HTTP helper is still connected")
	}
}
