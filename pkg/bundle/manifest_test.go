package bundle_test

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func expectParse(t *testing.T, data []byte, code, message string) {
	t.Helper()
	_, err := bundle.ParseManifest(bytes.NewReader(data))
	if fault.CodeOf(err) != code || err != nil && !strings.Contains(err.Error(), message) {
		t.Errorf("%.150q: got %.200v, want %s with %q", data[min(len(data), 100):], err, code, message)
	}
}

func TestManifestHasOneSpelling(t *testing.T) {
	good := string(forgeManifest([]entryJSON{fileEntry("a\n<é", "12345"), dirEntry("d")}, []byte("p")))
	expectParse(t, []byte(good), "", "")
	for _, edit := range [][2]string{
		{"}\n", "}"}, {"}\n", "}\r\n"}, {"}\n", "}\n\n"}, {"{", "\uFEFF{"}, {`":`, `": `}, {"v1alpha1", "v1"}, {"tar+zstd", "tar"},
		{`"bytes":5`, `"bytes":05`}, {`"bytes":5`, `"bytes":-5`}, {`"bytes":5`, `"bytes":5.0`}, {`"bytes":5`, `"bytes":`},
		{`"bytes":5`, `"bytes":18446744073709551621`}, {`"bytes":5`, `"Bytes":5`}, {`"bytes":5`, `"bytes":5,"bytes":5`},
		{"420", "384"}, {"493", "420"}, {`"type":"file"`, `"type":"file","x":1`}, {"5994471a", "5994471A"}, {"5994471a", "5994471"},
		{`\n`, `\u000a`}, {`\n`, "\n"}, {`\n`, `\x`}, {"<", `\u003c`}, {"é", `\u00e9`}, {"é", "\xe9"}, {`"}],`, `"},],`},
	} {
		if !strings.Contains(good, edit[0]) {
			t.Fatalf("no %q to edit", edit[0])
		}
		expectParse(t, []byte(strings.Replace(good, edit[0], edit[1], 1)), "manifest_invalid", "not a canonical manifest")
	}
	for end := range len(good) {
		expectParse(t, []byte(good[:end]), "manifest_invalid", "")
	}
	expectParse(t, []byte(strings.Replace(good, `"entries":`, `"entries" :`, 1)), "manifest_invalid", `at byte 101 it has " :[`)
	expectParse(t, []byte(strings.Replace(good, `"path":"d"`, `"path":"e"`, 1)), "content_digest", "its entries have the digest")
}

func sized(path string, size int64) entryJSON {
	e := fileEntry(path, "")
	e.Bytes = &size
	return e
}

func TestManifestRules(t *testing.T) {
	d, f := dirEntry, func(path string) entryJSON { return fileEntry(path, "") }
	const full = 8 << 30
	for _, c := range []struct {
		entries       []entryJSON
		code, message string
	}{
		{[]entryJSON{d("a"), d("a-b"), f("a-b/x"), f("a.txt"), f("a/x"), f("a0")}, "", ""},
		{[]entryJSON{}, "manifest_invalid", "a file, or a directory"},
		{[]entryJSON{f("b"), f("a")}, "manifest_invalid", "out of order"},
		{[]entryJSON{d("a"), f("a")}, "manifest_invalid", "twice"},
		{[]entryJSON{f("a/x")}, "bad_name", "directory of the manifest"},
		{[]entryJSON{f("a"), f("a/x")}, "bad_name", "directory of the manifest"},
		{[]entryJSON{d("a"), f("a/b/x")}, "bad_name", "directory of the manifest"},
		{[]entryJSON{d("a"), f("b/x")}, "bad_name", "directory of the manifest"},
		{[]entryJSON{d("a"), f("a//x")}, "bad_name", ""},
		{[]entryJSON{f("/x")}, "bad_name", ""},
		{[]entryJSON{f("../x")}, "bad_name", ""},
		{[]entryJSON{d(".."), f("../x")}, "bad_name", ""},
		{[]entryJSON{d("a"), d("a/.git"), f("e\u0301")}, "git_metadata", "NFC"},
		{[]entryJSON{sized("a", full), sized("b", full), sized("c", full), sized("d", full)}, "", ""},
		{[]entryJSON{sized("a", full), sized("b", full), sized("c", full), sized("d", full), sized("e", 1)}, "limit", "sum of all files"},
		{[]entryJSON{sized("a", full+1)}, "limit", "a: the file has 8,589,934,593 bytes"},
		{[]entryJSON{sized("a", 1e18-1)}, "limit", ""},
	} {
		expectParse(t, forgeManifest(c.entries, []byte("p")), c.code, c.message)
	}
	for past, code := range []string{"", "limit"} {
		manifest := forgeManifest([]entryJSON{d("a")}, []byte("p"))
		expectParse(t, bytes.Replace(manifest, []byte(`"bytes":1`), fmt.Appendf(nil, `"bytes":%d`, 33<<30+past), 1), code, "the payload has")
	}
}

// directories returns a manifest of count directories, whose names have nameSize bytes, and the first few one more.
func directories(count, nameSize, few int) io.Reader {
	entries := make([]bundle.Entry, count)
	for i := range entries {
		entries[i] = bundle.Entry{Path: strconv.Itoa(1e7+i) + strings.Repeat(" ", nameSize-8), Dir: true}
	}
	for i := range few {
		entries[i].Path += "x"
	}
	m := bundle.Manifest{Entries: entries, Summary: bundle.Summary{ContentDigest: bundle.ContentDigest(entries), PayloadSHA256: canonical.SHA256(nil)}}
	r, w := io.Pipe()
	go func() {
		_, err := m.WriteTo(w)
		w.CloseWithError(err)
	}()
	return r
}

func TestManifestLimits(t *testing.T) {
	slow(t)
	t.Parallel()
	small, err := bundle.ParseManifest(directories(1, 250, 0))
	must(t, err)
	const entrySize = len(`{"mode":493,"path":"","type":"directory"},`) + 250
	room := bundle.MaxManifestBytes - int(small.Size())
	for past, want := range []string{"", "limit"} {
		_, tooMany := bundle.ParseManifest(directories(1_000_000+past, 8, 0))
		_, tooLarge := bundle.ParseManifest(directories(1+room/entrySize, 250, room%entrySize+past))
		if fault.CodeOf(tooMany) != want || fault.CodeOf(tooLarge) != want {
			t.Errorf("%d past the limits: %v; %v", past, tooMany, tooLarge)
		}
	}
}

func TestManifestIsRefusedFromItsDeclaredSize(t *testing.T) {
	for past, want := range []string{"truncated", "limit"} {
		header := ustar.Header{Path: bundle.ManifestName, Size: int64(bundle.MaxManifestBytes + past)}.Append(nil)
		if _, err := bundle.NewReader(bytes.NewReader(header)); fault.CodeOf(err) != want {
			t.Errorf("%d past the limit: %v", past, err)
		}
	}
}

func TestLargeManifestWritesBack(t *testing.T) {
	var entries []entryJSON
	for i := range 3000 {
		entries = append(entries, fileEntry(fmt.Sprintf("%04d%s", i, strings.Repeat("\"", i%200)), "abc"))
	}
	data := forgeManifest(entries, []byte("p"))
	m, err := bundle.ParseManifest(iotest.HalfReader(bytes.NewReader(data)))
	must(t, err)
	var again bytes.Buffer
	n, err := m.WriteTo(&again)
	want := bundle.Summary{ContentDigest: bundle.ContentDigest(m.Entries), ManifestSHA256: canonical.SHA256(data),
		PayloadSHA256: canonical.SHA256([]byte("p")), PayloadBytes: 1, EntryCount: 3000, FileCount: 3000, TotalBytes: 9000}
	if err != nil || !bytes.Equal(again.Bytes(), data) || n != int64(len(data)) || m.Size() != n || m.Summary != want {
		t.Errorf("wrote %d of %d bytes (%v), with the summary %+v", n, len(data), err, m.Summary)
	}
	if _, err := m.WriteTo(&shortWriter{1000}); err == nil {
		t.Error("a failed write passes")
	}
}

func TestSummaryAnswersOnlyItsOwnLock(t *testing.T) {
	summary := open(t, sampleStream).Manifest.Summary
	must(t, summary.Answers(summary.Lock()))
	for message, edit := range map[string]func(*source.Source){
		"names a git source": func(s *source.Source) { s.Type = source.Git },
		"content digest":     func(s *source.Source) { s.ContentDigest = canonical.Digest(nil) },
		"another encoding":   func(s *source.Source) { s.ManifestSHA256 = canonical.SHA256(nil) },
	} {
		lock := summary.Lock()
		edit(&lock.Source)
		if err := summary.Answers(lock); fault.CodeOf(err) != "lock_mismatch" || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}
