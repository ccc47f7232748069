package results

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// member is an entry of a tar that no Job would write.
type member struct {
	kind       byte
	name, link string
}

// forge returns the content of a frame whose list of digests is right for its members.
func forge(t testing.TB, members ...member) []byte {
	t.Helper()
	var content bytes.Buffer
	w, sums := tar.NewWriter(&content), ""
	for _, m := range members {
		must(t, w.WriteHeader(&tar.Header{Typeflag: m.kind, Name: m.name, Linkname: m.link, Mode: 0o4755, Format: tar.FormatGNU}))
		if m.kind == tar.TypeReg {
			sums += sumLine(canonical.SHA256(nil), m.name)
		}
	}
	must(t, w.WriteHeader(&tar.Header{Name: "a" + sumsSuffix, Size: int64(len(sums))}))
	_, err := io.WriteString(w, sums)
	must(t, err)
	must(t, w.Flush())
	return content.Bytes()
}

// unpackForged unpacks a frame whose record is right for it, and fails if anything leads out of the try's folder.
func unpackForged(t testing.TB, encoder *zstd.Encoder, content []byte) error {
	t.Helper()
	frame, o, top := encoder.EncodeAll(content, nil), newOutput(), t.TempDir()
	o.files["frame"] = frame
	o.addBatch(t, "1", layout.Try{
		TrialID: "a", ExecutionID: "e", Outcome: layout.Outcome{Verdict: layout.Scored},
		Files: &layout.Span{Name: "a", Archive: "frame", Bytes: int64(len(frame)), TarBytes: int64(len(content)), SHA256: canonical.SHA256(frame)},
	})
	unpackErr := o.unpack(t, filepath.Join(top, "dest"))
	if unpackErr != nil && !isDamage(unpackErr) {
		t.Fatal(unpackErr)
	}
	const own = "dest/controller/results/e/a"
	for name, entry := range tree(t, top) {
		inside := strings.HasPrefix(name, own+"/")
		if !inside && !strings.HasPrefix(own, name) && !strings.HasPrefix(name, "dest/controller/trials") && filepath.Ext(name) != ".json" || inside && unpackErr != nil {
			t.Fatalf("%q was written", name)
		}
		if target, err := os.Readlink(filepath.Join(top, name)); err == nil && !filepath.IsLocal(target) || strings.HasPrefix(entry, "u") {
			t.Fatalf("%q is %q", name, entry)
		}
	}
	return unpackErr
}

var forged = map[string]struct {
	members []member
	refused bool
}{
	"a parent":            {[]member{{tar.TypeReg, "a/../../x", ""}}, true},
	"an absolute name":    {[]member{{tar.TypeReg, "a//x", ""}}, true},
	"another folder":      {[]member{{tar.TypeReg, "b/x", ""}}, true},
	"a hard link":         {[]member{{tar.TypeLink, "a/x", "../y"}}, true},
	"a FIFO":              {[]member{{tar.TypeFifo, "a/x", ""}}, true},
	"a write via symlink": {[]member{{tar.TypeSymlink, "a/l", "../../../.."}, {tar.TypeReg, "a/l/x", ""}}, false},
	"a chain of symlinks": {[]member{{tar.TypeSymlink, "a/l", "."}, {tar.TypeSymlink, "a/m", "l/.."}}, false},
	"one name twice":      {[]member{{tar.TypeReg, "a/x", ""}, {tar.TypeReg, "a/x", ""}}, false},
}

func newTestEncoder(t testing.TB) *zstd.Encoder {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	must(t, err)
	return encoder
}

func TestNoMemberLeavesItsTry(t *testing.T) {
	t.Parallel()
	encoder := newTestEncoder(t)
	for name, c := range forged {
		if err := unpackForged(t, encoder, forge(t, c.members...)); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
	content := forge(t, member{tar.TypeReg, "a/x", ""})
	if unpackForged(t, encoder, bytes.Replace(content, []byte("e3b0c442"), []byte("e3b0c443"), 1)) == nil {
		t.Error("a file passed with another digest than is listed")
	}
}

func FuzzUnpack(f *testing.F) {
	encoder := newTestEncoder(f)
	for _, c := range forged {
		f.Add(forge(f, c.members...))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if len(content) > 0 {
			_ = unpackForged(t, encoder, content)
		}
	})
}

func FuzzBatchRecord(f *testing.F) {
	o := newOutput()
	o.addBatch(f, "1", o.pack(f, "a", 1, layout.Retryable, trialDir(f, 0)), o.pack(f, "a", 2, layout.Scored, trialDir(f, 1)))
	record, _ := controller.Batch("1")
	f.Add(o.files[record])
	for _, field := range []string{"trial_id", "execution_id", "call", "name"} {
		f.Add(bytes.ReplaceAll(o.files[record], []byte(`"`+field+`":"`), []byte(`"`+field+`":"../../../../../`)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		o.files[record] = data
		tries, err := Read(t.Context(), o.open, []string{record}, "")
		if err != nil {
			return
		}
		top := t.TempDir()
		_ = (&Unpacker{Open: o.open, Dest: Folder{Dir: filepath.Join(top, "1/2/3/dest"), RunID: "r"}, Warn: o.warn}).Unpack(t.Context(), Trials(tries))
		for name := range tree(t, top) {
			if job := "1/2/3/dest/controller/"; !strings.HasPrefix(name, job) && !strings.HasPrefix(job, name+"/") {
				t.Fatalf("%q was written", name)
			}
		}
	})
}
