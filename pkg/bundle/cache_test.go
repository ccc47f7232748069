package bundle_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// settleTime is more than a tick of the clock that stamps files.
const settleTime = 15 * time.Millisecond

// cachedTree is a directory that is built again and again with one cache.
type cachedTree struct {
	*testing.T
	dir     string
	options bundle.BuildOptions
}

func newCachedTree(t *testing.T, tree files) *cachedTree {
	c := &cachedTree{t, tree.write(t), bundle.BuildOptions{Cache: filepath.Join(t.TempDir(), "cache")}}
	time.Sleep(settleTime)
	return c
}

func (c *cachedTree) builder() *bundle.Builder {
	return bundle.FromDir(c.dir, c.options).SettlingIn(settleTime)
}

func (c *cachedTree) write(path, content string) {
	must(c, os.WriteFile(filepath.Join(c.dir, path), []byte(content), 0o644))
	time.Sleep(settleTime)
}

func (c *cachedTree) stream() []byte {
	c.Helper()
	var stream bytes.Buffer
	_, err := c.builder().Stream(c.Context(), &stream)
	must(c, err)
	return stream.Bytes()
}

func (c *cachedTree) cold() (*bundle.Manifest, []byte) {
	options := c.options
	options.Cache = ""
	return build(c, c.dir, options)
}

func (c *cachedTree) expectCold(when string) {
	c.Helper()
	got := c.stream()
	if _, want := c.cold(); !bytes.Equal(got, want) {
		c.Fatalf("%s: the cache changed the bundle", when)
	}
}

func (c *cachedTree) items() []string {
	names, _ := filepath.Glob(c.options.Cache + "/*")
	return names
}

// threeKinds has a run of small files, a frame that is cut by size, and a large file. They compress to nearly nothing.
func threeKinds() files {
	return files{
		"a/1": "one", "a/2*": "two", "a/b/3": "three", "empty/": "", "large": strings.Repeat("large ", 4<<20/6+1),
		"m/4": strings.Repeat("4", 3<<20), "z/5": "five",
	}
}

// randomEdit changes the tree in one of the ways that a cache could miss, and says how. Some fail, and so change nothing.
func randomEdit(random *rand.Rand, dir string) string {
	var regular, dirs []string
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if d.IsDir() {
			dirs = append(dirs, path)
		} else if d.Type().IsRegular() {
			regular = append(regular, path)
		}
		return nil
	})
	pick := func(paths []string) string { return paths[random.IntN(len(paths))] }
	file, other, folder := pick(regular), pick(regular), pick(dirs)
	fresh := filepath.Join(pick(dirs), pick([]string{"a", "a-b", "a.txt", "é", "n", "x.log", "zz"}))
	info, _ := os.Stat(file)
	content, _ := os.ReadFile(file)
	rewrite := func(path string) {
		if len(content) > 0 {
			content[random.IntN(len(content))]++
		}
		_ = os.WriteFile(path, content, info.Mode())
		_ = os.Chtimes(path, time.Time{}, info.ModTime())
	}
	edits := []func(){
		func() { _ = os.WriteFile(file, append(content, '+'), 0) },
		func() { rewrite(file) }, // same size, same mtime
		func() { rewrite(file + "~"); _ = os.Rename(file+"~", file) },
		func() { _ = os.Chmod(file, info.Mode()^0o111) },
		func() { _ = os.Chtimes(file, time.Time{}, time.Now().Add(time.Duration(random.IntN(3)-1)*time.Hour)) },
		func() { _ = os.Rename(file, fresh) },
		func() { _ = os.Rename(file, file+"~"); _ = os.Rename(other, file); _ = os.Rename(file+"~", other) },
		func() { _ = os.Link(file, fresh) },
		func() { _ = os.Mkdir(fresh, 0o755) },
		func() { _ = os.WriteFile(fresh, bytes.Repeat([]byte{'n'}, random.IntN(2)*random.IntN(5<<20)), 0o644) },
		func() { _ = os.Truncate(file, int64(random.IntN(len(content)+1))) },
		func() {
			_ = os.WriteFile(fresh, nil, 0o644)
			_ = os.Chtimes(filepath.Dir(fresh), time.Time{}, time.Unix(1, 0))
		},
		func() { _ = os.Rename(folder, fresh) },
		func() {
			if len(regular) > 4 {
				_ = os.Remove(file)
				_ = os.Mkdir(file, 0o755)
			}
		},
		func() {}, // nothing at all
	}
	kind := random.IntN(len(edits))
	edits[kind]()
	return fmt.Sprintf("edit %d of %s, %s, %s and %s", kind, file, other, folder, fresh)
}

func TestIncrementalBytesEqualColdOnes(t *testing.T) {
	slow(t)
	for seed, options := range []bundle.BuildOptions{{}, {Exclude: []string{"*.log"}}, {FollowLinks: true}, {Under: "task"}} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := newCachedTree(t, threeKinds())
			options.Cache = c.options.Cache
			c.options = options
			random := rand.New(rand.NewPCG(uint64(seed), 17))
			for step := range 40 {
				edit := randomEdit(random, c.dir)
				if random.IntN(4) > 0 { // otherwise the edit is as young as the walk
					time.Sleep(settleTime)
				}
				if random.IntN(5) == 0 {
					_, err := c.builder().Entries(t.Context())
					must(t, err)
				}
				c.expectCold(fmt.Sprintf("step %d, %s", step, edit))
			}
		})
	}
}

func TestEachKindOfChangeIsNoticed(t *testing.T) {
	c := newCachedTree(t, threeKinds())
	c.stream()
	path := func(name string) string { return filepath.Join(c.dir, name) }
	for i, change := range []func() error{
		func() error { return os.Chmod(path("a/1"), 0o755) },
		func() error { return os.Rename(path("a/1"), path("a/0")) },
		func() error { return os.Remove(path("a/b/3")) },
		func() error { return os.WriteFile(path("large"), bytes.Repeat([]byte("Large "), 4<<20/6+1), 0) },
		func() error { return os.Link(path("large"), path("zz")) }, // the last frame loses the end of the tar
		func() error { c.options.Exclude = []string{"zz"}; return nil },
		func() error { c.options.Only = []string{"a", "z"}; return nil },
		func() error { c.options.Under = "task"; return nil },
		func() error { return os.Mkdir(path("a/b/new"), 0o755) },
		func() error { c.options.FollowLinks = true; return os.Symlink("../z/5", path("a/link")) },
		func() error { return os.WriteFile(path("z/5"), []byte("FIVE"), 0) },
		func() error { return errors.Join(os.Remove(path("z/5")), os.MkdirAll(path("z/5/below"), 0o755)) },
	} {
		must(t, change())
		time.Sleep(settleTime)
		c.expectCold(fmt.Sprint("change ", i))
	}
}

func TestEveryOutputIsTheSameFromTheCache(t *testing.T) {
	c := newCachedTree(t, threeKinds())
	for _, content := range []string{"edited", "edited again"} {
		c.write("a/1", content)
		want, stream := c.cold()
		for range 2 {
			entries, err := c.builder().Entries(t.Context())
			must(t, err)
			dest := filepath.Join(t.TempDir(), "b")
			saved, err := c.builder().Save(t.Context(), dest)
			must(t, err)
			m, err := c.builder().Manifest(t.Context())
			must(t, err)
			r, err := bundle.Open(dest)
			must(t, err)
			must(t, r.Verify(t.Context(), bundle.ReadOptions{}))
			r.Close()
			if !slices.Equal(entries, want.Entries) || saved.Summary != want.Summary || m.Summary != want.Summary || !bytes.Equal(c.stream(), stream) {
				t.Fatalf("after %q", content)
			}
		}
	}
}

// bytesRead returns how much this process reads during do.
func bytesRead(t *testing.T, do func()) int64 {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts the bytes that a process reads")
	}
	count := func() (n int64) {
		text, err := os.ReadFile("/proc/self/io")
		if _, scanErr := fmt.Sscanf(string(text), "rchar: %d", &n); err != nil || scanErr != nil {
			clitest.Skip(t, "there is no /proc/self/io")
		}
		return n
	}
	before := count()
	do()
	return count() - before
}

func TestAnEditCostsOnlyItsFrame(t *testing.T) {
	c := newCachedTree(t, threeKinds())
	c.stream()
	expect := func(when string, readMiB int64, newItems int) {
		t.Helper()
		before := c.items()
		read := bytesRead(t, func() { c.stream() })
		added := slices.DeleteFunc(c.items(), func(name string) bool { return slices.Contains(before, name) })
		if read>>20 != readMiB || len(added) != newItems || len(c.items()) > len(before)+1 {
			t.Errorf("%s: %d bytes read, %d new items, %d in all", when, read, len(added), len(c.items()))
		}
	}
	expect("nothing changed", 0, 0)
	c.write("a/1", "a longer one than before")
	expect("one file changed", 0, 3) // its frame, the seek table and the mark of the new bundle
	c.write("m/4", threeKinds()["m/4"])
	expect("one file was written again", 3, 0)
	expect("and then nothing", 0, 0)
	t.Setenv("SOME_TOKEN", secretValue)
	expect("a new secret", 7, 0)
	expect("the same secret", 0, 0)
	if read := bytesRead(t, func() { _, _ = c.builder().Entries(t.Context()) }); read >= 1<<20 {
		t.Errorf("%d bytes read for the entries", read)
	}
	expect("after a build without frames", 0, 0)
}

func TestAYoungFileIsReadAgain(t *testing.T) {
	c := newCachedTree(t, files{"f": strings.Repeat("f", 1<<20)})
	for range 2 {
		if read := bytesRead(t, func() { _, _ = c.builder().SettlingIn(time.Hour).Stream(t.Context(), io.Discard) }); read < 1<<20 {
			t.Errorf("%d bytes read", read)
		}
	}
}

func TestTheScanStaysSound(t *testing.T) {
	tree := threeKinds()
	tree["key"], tree["large"], tree["z/5"] = privateKey, tree["large"]+"in-the-large-file", secretValue
	tree["pointer"] = "version https://git-lfs.github.com/spec/v1\n"
	c := newCachedTree(t, tree)
	var warnings []string
	c.options.AllowKeys, c.options.Warn = []string{"key"}, func(f *fault.Error) { warnings = append(warnings, f.Code) }
	c.stream()
	c.stream()
	if !slices.Equal(warnings, []string{"lfs_pointer", "lfs_pointer"}) {
		t.Errorf("warnings: %v", warnings)
	}
	items := c.items()
	t.Setenv("SOME_TOKEN", secretValue)
	t.Setenv("OTHER_TOKEN", "in-the-large-file")
	for range 2 { // a failed build vouches for nothing
		expectRefusals(t, c.builder(), "large:1 secret_value", "z/5:1 secret_value")
	}
	if !slices.Equal(c.items(), items) {
		t.Error("a refused build left something in the cache")
	}
	c.options.NotSecret = []string{"SOME_TOKEN", "OTHER_TOKEN"}
	c.expectCold("no secret after all")
	c.options.AllowKeys = nil
	expectRefusals(t, c.builder(), "key:1 private_key")

	t.Setenv("THIRD_TOKEN", "a value in no file")
	c.options.AllowKeys = []string{"key"}
	c.expectCold("a rescan")
	for _, item := range c.items() {
		if data, _ := os.ReadFile(item); bytes.Contains(data, []byte("a value in no file")) {
			t.Errorf("%s holds a secret", item)
		}
	}
}

func TestADamagedCacheOnlyCostsTime(t *testing.T) {
	c := newCachedTree(t, files{"a": "one", "large": strings.Repeat("x", 4<<20+1), "z/2": "two"})
	_, want := c.cold()
	c.stream()
	damages := map[string]func(item []byte) []byte{
		"flipped":   func(item []byte) []byte { item[len(item)*3/4] ^= 1; return item },
		"truncated": func(item []byte) []byte { return item[:len(item)-1] },
		"missing":   nil,
	}
	for name, damage := range damages {
		for i, item := range c.items() {
			data, err := os.ReadFile(item)
			must(t, err)
			if must(t, os.Remove(item)); damage != nil {
				must(t, os.WriteFile(item, damage(data), 0o600))
			}
			if !bytes.Equal(c.stream(), want) {
				t.Fatalf("item %d %s: another bundle", i, name)
			}
		}
	}
}

func TestACacheThatCannotBeUsedOnlyCostsTime(t *testing.T) {
	c := newCachedTree(t, threeKinds())
	cacheDir := c.options.Cache
	c.stream()
	for _, item := range c.items() { // as good as read-only, even for root
		must(t, os.Remove(item))
		must(t, os.MkdirAll(item+"/x", 0o700))
		c.expectCold("an item cannot be written")
	}
	c.write("a/1", "edited")
	once := sync.OnceFunc(func() { must(t, os.RemoveAll(cacheDir)) })
	c.options.Progress = func(int64, int64) { once() }
	c.expectCold("it is removed during the build")
	for _, c.options.Cache = range []string{"/dev/null/cache", c.dir + "/a/cache"} {
		c.expectCold(c.options.Cache)
	}
	if _, err := os.Stat(c.options.Cache); err == nil {
		t.Error("the cache was put in the tree")
	}
}

func TestConcurrentBuildsShareACache(t *testing.T) {
	slow(t)
	c := newCachedTree(t, threeKinds())
	for round := range 4 {
		c.write("a/1", fmt.Sprint(round))
		_, want := c.cold()
		var builds sync.WaitGroup
		for range 4 {
			builds.Go(func() {
				var stream bytes.Buffer
				if _, err := c.builder().Stream(t.Context(), &stream); err != nil || !bytes.Equal(stream.Bytes(), want) {
					t.Errorf("round %d: another bundle (%v)", round, err)
				}
			})
		}
		builds.Wait()
	}
}

func TestAChangeDuringAnIncrementalBuildIsNamed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the first progress comes after "a" was read
	for _, path := range []string{"a/1", "a/new"} {
		c := newCachedTree(t, threeKinds())
		c.stream()
		c.write("a/1", "edited")
		once := sync.OnceFunc(func() { c.write(path, "edited again") })
		c.options.Progress = func(int64, int64) { once() }
		expectRefusals(t, c.builder(), path+" changed_during_build")
	}
}

func TestOnlyABundleBuiltHereIsTakenOnTrust(t *testing.T) {
	c := newCachedTree(t, files{"f": "x"})
	stream := c.stream()
	options := bundle.ReadOptions{Cache: c.options.Cache}
	must(t, open(t, stream).Verify(t.Context(), options))
	stream[bytes.LastIndex(stream, []byte("\x28\xb5\x2f\xfd"))+9]++
	forged := forge([]entryJSON{fileEntry("f", "x")}, compress(tarOf(fileMember("f", "y")), 1<<20))
	for want, stream := range map[string][]byte{"payload_digest": stream, "file_digest": forged} {
		if err := open(t, stream).Verify(t.Context(), options); fault.CodeOf(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestReadCheckedChecksAll(t *testing.T) {
	c := newCachedTree(t, threeKinds())
	stream, file := c.stream(), filepath.Join(t.TempDir(), "stream")
	damaged := slices.Clone(stream)
	damaged[bytes.LastIndex(stream, []byte("\x28\xb5\x2f\xfd"))+9]++ // the last frame, far from the wanted file
	forged := forge([]entryJSON{fileEntry("a", "x"), fileEntry("b", "x")}, withTable(tarOf(fileMember("a", "x"), fileMember("b", "y")), 1024))
	for want, stream := range map[string][]byte{"": stream, "payload_digest": damaged, "file_digest": forged} {
		must(t, os.WriteFile(file, stream, 0o644))
		seekable, err := bundle.Open(file)
		must(t, err)
		defer seekable.Close()
		for _, r := range []*bundle.Reader{seekable, open(t, stream)} {
			var got string
			err := r.ReadChecked(t.Context(), bundle.ReadOptions{Cache: c.options.Cache},
				func(e bundle.Entry) bool { return e.Path == "a/1" }, func(_ bundle.Entry, data []byte) { got = string(data) })
			if fault.CodeOf(err) != want || err == nil && got != "one" {
				t.Errorf("got %q, %v, want %q", got, err, want)
			}
		}
	}
}
