package tree_test

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestATarCutAtAnyBlockIsRefused(t *testing.T) {
	t.Parallel()
	for _, format := range []tar.Format{tar.FormatPAX, tar.FormatGNU} {
		var whole bytes.Buffer
		w := tar.NewWriter(&whole)
		for _, name := range []string{"a", strings.Repeat("b", 200), strings.Repeat("c", 200)} {
			if err := w.WriteHeader(&tar.Header{Name: name, Size: 1025, Format: format}); err != nil {
				t.Fatal(err)
			}
			if _, err := w.Write(make([]byte, 1025)); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		for size := 0; size <= whole.Len(); size += 256 {
			want := "tar_invalid"
			if size == whole.Len() {
				want = ""
			}
			walked, err := tree.WalkTar(t.Context(), bytes.NewReader(whole.Bytes()[:size]), tree.Options{})
			if err == nil {
				walked.Close()
			}
			if fault.CodeOf(err) != want {
				t.Errorf("%v, %d of %d bytes: got %v", format, size, whole.Len(), err)
			}
		}
	}
}
