package stagedir

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, dest string, files ...string) *Dir {
	t.Helper()
	d, err := Begin(dest)
	must(t, err)
	for _, name := range files {
		must(t, os.WriteFile(filepath.Join(d.Path(), name), nil, 0o644))
	}
	return d
}

func expectTree(t *testing.T, root, want string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		got = append(got, path)
		return err
	}))
	if strings.Join(got[1:], " ") != want {
		t.Errorf("got %q, want %q", got[1:], want)
	}
}

func TestAbortLeavesNothingAndCommitEverything(t *testing.T) {
	root := t.TempDir()
	begin(t, root+"/a/b/out", "f").Abort()
	expectTree(t, root, "")
	d := begin(t, root+"/a/b/out/", "f")
	must(t, d.CommitDurably())
	d.Abort()
	expectTree(t, root, "a a/b a/b/out a/b/out/f")
}

func TestEmptyDestinationKeepsItsModeAndItsLink(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(root+"/real", 0o700))
	must(t, os.Symlink("real", root+"/link"))
	d := begin(t, root+"/link", "f")
	if d.inside {
		t.Error("a plain empty directory is not replaced in one step")
	}
	must(t, d.Commit())
	expectTree(t, root, "link real real/f")
	if info, _ := os.Stat(root + "/real"); info.Mode().Perm() != 0o700 {
		t.Errorf("mode %v", info.Mode())
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(root+"/file", nil, 0o644))
	must(t, os.Symlink("nowhere", root+"/dangling"))
	for _, dest := range []string{root, root + "/file", root + "/file/below", root + "/dangling"} {
		if _, err := Begin(dest); fault.CodeOf(err) != "destination_exists" {
			t.Errorf("%s: %v", dest, err)
		}
	}
	first, second := begin(t, root+"/out", "first"), begin(t, root+"/out", "second")
	must(t, first.Commit())
	if err := second.Commit(); fault.CodeOf(err) != "destination_exists" {
		t.Errorf("the loser of a race: %v", err)
	}
	second.Abort()
	expectTree(t, root, "dangling file out out/first")
}

func TestRerunClearsWhatAKillLeftBeside(t *testing.T) {
	root := t.TempDir()
	must(t, begin(t, root+"/out", "old").work.lock.Close())
	must(t, begin(t, root+"/out", "new").Commit())
	expectTree(t, root, "out out/new")
}

func TestWorkingDirectoryIsFilledInPlace(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	live := begin(t, ".", "a")
	if _, err := Begin("."); fault.CodeOf(err) != "destination_exists" {
		t.Errorf("beside a live run: %v", err)
	}
	live.Abort()
	must(t, begin(t, ".", "a", "b").CommitDurably())
	expectTree(t, ".", "a b")
}

func TestRerunTakesBackAHalfFinishedMove(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(root+"/lost+found", 0o700))
	killed := begin(t, root, "a", "b")
	must(t, os.WriteFile(filepath.Join(killed.work.path, journalName), []byte(killed.work.journalKey()+"a\x00b\x00"), 0o600))
	must(t, os.Rename(killed.Path()+"/a", root+"/a"))
	must(t, killed.work.lock.Close())
	must(t, begin(t, root, "c").Commit())
	expectTree(t, root, "c lost+found")
}

func TestFailedMoveKeepsWhatIsNotOurs(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(root+"/lost+found", 0o700))
	d := begin(t, root, "a", "b", "c")
	must(t, os.WriteFile(root+"/b", []byte("theirs"), 0o644))
	if err := d.Commit(); fault.CodeOf(err) != "destination_exists" {
		t.Errorf("got %v", err)
	}
	d.Abort()
	expectTree(t, root, "b lost+found")
}

func TestForeignJournalRemovesNothing(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(root+"/"+workPrefix+"x", 0o700))
	must(t, os.WriteFile(root+"/"+workPrefix+"x/"+journalName, []byte("1\x00mine\x00"), 0o644))
	must(t, os.WriteFile(root+"/mine", nil, 0o644))
	if _, err := Begin(root); fault.CodeOf(err) != "destination_exists" {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(root + "/mine"); err != nil {
		t.Error(err)
	}
}

func TestDotDotAfterALink(t *testing.T) {
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/real/in", 0o755))
	must(t, os.Symlink("real/in", root+"/link"))
	must(t, begin(t, root+"/link/../out", "f").Commit())
	expectTree(t, root, "link real real/in real/out real/out/f")
}

func TestAFailureToBeginNamesTheDestination(t *testing.T) {
	dest := t.TempDir() + "/" + strings.Repeat("n", 256)
	if _, err := Begin(dest); fault.KindOf(err) != fault.Environment || !strings.HasPrefix(err.Error(), dest+": cannot create") {
		t.Errorf("got %v", err)
	}
}
