package output

import (
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestAFailedWriteIsTriedPastTheRateWindowAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	for cause, least := range map[syscall.Errno]time.Duration{syscall.EIO: 6 * time.Minute, syscall.ENOSPC: 0, syscall.EROFS: 0} {
		d := New(t.TempDir(), nil, func(*fault.Error) {})
		d.Delay = retry.Default().Delay
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := d.Store(t.Context(), "file", func(io.Writer) error { return cause })
			left, _ := d.List("")
			if took := time.Since(began); fault.CodeOf(err) != "output_failed" || len(left) > 0 || took < least || took > 2*least {
				t.Errorf("got %v after %s, and %v is left", err, took, left)
			}
		})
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
