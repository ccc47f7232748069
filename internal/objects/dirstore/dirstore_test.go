package dirstore_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func newStore(t *testing.T) *dirstore.Store {
	t.Helper()
	s, err := dirstore.New(filepath.Join(t.TempDir(), "new", "store"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestConformance(t *testing.T) {
	objectstest.Run(t, objectstest.Backend{New: func(t *testing.T) objects.Store { return newStore(t) }})
}

func TestAllThatIsCreatedIsOwnerOnly(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	s := newStore(t)
	clitest.Must(t, s.Put(t.Context(), "a/b/c", objects.Bytes([]byte("x"))))
	clitest.Must(t, filepath.Walk(filepath.Dir(s.URI("")), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestASetgidRootSharesWithItsGroup(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for root, want := range map[fs.FileMode]fs.FileMode{fs.ModeSetgid | 0o770: 0o060, fs.ModeSetgid | 0o750: 0, 0o770: 0} {
		dir := t.TempDir()
		clitest.Must(t, os.Chmod(dir, root))
		s, err := dirstore.New(dir)
		clitest.Must(t, err)
		clitest.Must(t, s.Put(t.Context(), "a/b/c", objects.Bytes([]byte("x"))))
		for _, key := range []string{".tmp", "a", "a/b", "a/b/c"} {
			info, err := os.Stat(s.URI(key))
			if err != nil || info.Mode()&0o067 != want || want != 0 && info.IsDir() && info.Mode()&(fs.ModeSetgid|0o010) != fs.ModeSetgid|0o010 {
				t.Errorf("below a root of %v, %s has %v: %v", root, key, info.Mode(), err)
			}
		}
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	s := newStore(t)
	clitest.Must(t, s.ProvePrivate(t.Context(), false))
	clitest.Must(t, s.Delete(t.Context(), "a"))
	if _, err := os.Stat(filepath.Dir(s.URI(""))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the store's parent: %v", err)
	}
}

func TestLeftoversGoAndLiveSpoolsStay(t *testing.T) {
	s := newStore(t)
	live, err := s.NewSpool()
	clitest.Must(t, err)
	defer live.Close()
	for _, name := range []string{"put-dead", "not-ours"} {
		clitest.Must(t, os.WriteFile(s.URI(".tmp/"+name), nil, 0o600))
	}
	clitest.Must(t, s.ProvePrivate(t.Context(), true))
	left, _ := filepath.Glob(s.URI(".tmp/*"))
	if len(left) != 2 || slices.Contains(left, s.URI(".tmp/put-dead")) {
		t.Errorf("left: %v", left)
	}
	clitest.Must(t, s.Put(t.Context(), "key", objects.Content{Data: live}))
}

func TestLinksAndSpecialFilesAreListedAndNotRead(t *testing.T) {
	s := newStore(t)
	clitest.Must(t, s.Put(t.Context(), "a/file", objects.Bytes([]byte("x"))))
	clitest.Must(t, os.Symlink("file", s.URI("a/link")))
	clitest.Must(t, syscall.Mkfifo(s.URI("a/pipe\\"), 0o600))
	found, err := s.List(t.Context(), "a")
	if err != nil || len(found) != 3 {
		t.Fatalf("List = %v, %v", found, err)
	}
	for _, object := range found[1:] {
		if _, err := s.Open(t.Context(), object.Key); fault.CodeOf(err) != "store_conflict" {
			t.Errorf("Open(%s): %v", object.Key, err)
		}
		clitest.Must(t, s.Delete(t.Context(), object.Key))
	}
	clitest.Must(t, s.Delete(t.Context(), "a/file"))
	if _, err := os.Stat(s.URI("a")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the emptied folder: %v", err)
	}
}

func TestAFolderBehindADanglingLinkIsNotEmpty(t *testing.T) {
	root := t.TempDir()
	clitest.Must(t, os.Symlink("unmounted", filepath.Join(root, "folder")))
	s, err := dirstore.New(root)
	clitest.Must(t, err)
	if found, err := s.List(t.Context(), "folder"); err == nil || !strings.Contains(err.Error(), "is a link to unmounted") {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestPutBesideDeleteInOneFolder(t *testing.T) {
	s := newStore(t)
	var group sync.WaitGroup
	for _, key := range []string{"a/b/one", "a/b/two", "a/c/three"} {
		group.Go(func() {
			for range 30 {
				if err := errors.Join(s.Put(t.Context(), key, objects.Bytes(nil)), s.Delete(t.Context(), key)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

func TestAFolderInAnObjectsPlaceIsAConflict(t *testing.T) {
	s := newStore(t)
	clitest.Must(t, s.Put(t.Context(), "a/b", objects.Bytes(nil)))
	if err := s.Put(t.Context(), "a", objects.Bytes(nil)); !errors.Is(err, objects.ErrExists) {
		t.Errorf("Put: %v", err)
	}
}

func TestDotDotAfterALinkIsWhereTheShellsToolsLook(t *testing.T) {
	root := t.TempDir()
	clitest.Must(t, errors.Join(os.MkdirAll(root+"/real/in", 0o755), os.Symlink("real/in", root+"/link")))
	t.Chdir(root + "/link")
	s, err := dirstore.New("../store")
	clitest.Must(t, err)
	clitest.Must(t, s.Put(t.Context(), "a", objects.Bytes([]byte("x"))))
	_, err = os.Stat("../store/a")
	clitest.Must(t, err)
}
