package output

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestAFailedWriteLeavesNoFile(t *testing.T) {
	t.Parallel()
	d := New(t.TempDir(), nil, nil)
	err := d.store("file", fileMode, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("broken"))))
	if left, _ := d.List(""); fault.CodeOf(err) != "output_failed" || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestTheLimitOnARecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	clitest.Must(t, os.WriteFile(filepath.Join(dir, "file"), nil, fileMode))
	for size, want := range map[int64]int{harbor.MaxResultBytes: 64 << 20, harbor.MaxResultBytes + 1: 0} {
		clitest.Must(t, os.Truncate(filepath.Join(dir, "file"), size))
		if got, err := ReadRecord(dir, "file", func(data []byte) (int, error) { return len(data), nil }); got != want || (err != nil) != (want == 0) {
			t.Errorf("of %d bytes it took %d: %v", size, got, err)
		}
	}
}

func TestTheLimitOnAProblem(t *testing.T) {
	t.Parallel()
	for _, n := range []int{2000, 2001} {
		got := New("", nil, nil).Problem(fault.Env("code", "%s", strings.Repeat("é", n))).Message
		if utf8.RuneCountInString(got) != 2000 || strings.Contains(got, "[cut") != (n > 2000) {
			t.Errorf("%d characters became %q", n, got)
		}
	}
}
