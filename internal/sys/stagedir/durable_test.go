package stagedir

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestDurableCommitReportsItsFailures(t *testing.T) {
	root := t.TempDir()
	winner, loser, robbed := begin(t, root+"/out", "won"), begin(t, root+"/out", "lost"), begin(t, root+"/other")
	must(t, winner.CommitDurably())
	if err := loser.CommitDurably(); fault.CodeOf(err) != "destination_exists" {
		t.Errorf("the loser of a race: %v", err)
	}
	must(t, os.Remove(robbed.Path()))
	if err := robbed.CommitDurably(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a directory that is gone: %v", err)
	}
	loser.Abort()
	robbed.Abort()
	expectTree(t, root, "out out/won")
}
