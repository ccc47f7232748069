package run

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// onSmallDisk runs a script for which the folder "disk" is a tmpfs.
func onSmallDisk(t *testing.T, o *launchtest.Operator, script, arg string) {
	t.Helper()
	const mount = "mkdir -p disk && mount -t tmpfs -o mode=700,size=64m,nr_inodes=9999,huge=never none disk\n"
	if o.Run("unshare", "-rm", "sh", "-c", mount).Code != 0 {
		clitest.Skip(t, "this user cannot mount a tmpfs")
	}
	const prelude = `trap 'echo "failed: $BASH_COMMAND"; cat said; find disk "$TMPDIR"' ERR
		blames_the_disk() { [ "$1" = 3 ] && grep -q 'no space left' said; }
		limit() { mount -o "remount,$1=$2" none disk; } # without "none" it repeats a uid that is not mapped here
		`
	if result := o.Run("unshare", "-rm", "bash", "-Eec", prelude+mount+script, "bash", arg); result.Code != 0 {
		t.Fatal(result.Stdout, result.Stderr)
	}
}

func TestAFetchThatIsCutShort(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	run := o.Submit(o.Manifest(source.Directory, plan.NoInference))
	o.Wait(run.RunID, launch.Succeeded)
	stored := launchtest.Files(t, run.Output)
	o.Must("hf-launch", "fetch", run.RunID, "whole")
	whole := launchtest.Files(t, filepath.Join(o.Dir, "whole"))

	t.Run("by a kill", func(t *testing.T) {
		place := t.TempDir()
		dest := filepath.Join(place, "out")
		clitest.Must(t, os.WriteFile(filepath.Join(place, "mine"), nil, 0o600))
		clitest.KillAtSeededPoints(t, func() *exec.Cmd { return o.Command("hf-launch", "fetch", run.RunID, dest) }, func(killed bool) {
			if got := names(t, place); !killed && !slices.Equal(got, []string{"mine", "out"}) {
				t.Fatalf("after a rerun there is %q", got)
			}
			if _, err := os.Stat(dest); err == nil && !maps.EqualFunc(whole, launchtest.Files(t, dest), slices.Equal) {
				t.Fatal("a part of the results looks like the whole")
			}
			clitest.Must(t, os.RemoveAll(dest))
		})
	})
	// The last block and the last inode are those of the merged summary.
	t.Run("by a full disk", func(t *testing.T) {
		onSmallDisk(t, o, `echo text >disk/mine
			hf-launch fetch "$1" disk/out
			read -r blocks inodes < <(echo $(($(stat -fc '%b-%f' disk))) $(($(stat -fc '%c-%d' disk))))
			rm -r disk/out
			for room in "nr_blocks 2" "nr_blocks $((blocks - 1))" "nr_inodes 2" "nr_inodes $((inodes / 2))" "nr_inodes $((inodes - 1))"; do
				limit $room
				hf-launch fetch "$1" disk/out 2>said && code=0 || code=$?
				blames_the_disk $code
				grep -q ': disk/out: ' said
				[ "$(ls disk && cat disk/mine)" = $'mine\ntext' ]
				limit "${room% *}" 9999
				hf-launch fetch "$1" disk/out
				diff -r whole disk/out
				rm -r disk/out
				[ "$(ls -A disk)" = mine ]
			done`, run.RunID)
	})
	if len(stored) == 0 || !maps.EqualFunc(stored, launchtest.Files(t, run.Output), slices.Equal) {
		t.Error("the stored results have changed")
	}
}

// The disk grows by a few blocks, or a few inodes, until the submit gets through. Its Job then has no room for its output.
func TestASubmitToAFullDisk(t *testing.T) {
	t.Parallel()
	for unit, step := range map[string]int{"nr_blocks": 2, "nr_inodes": 7} {
		t.Run(unit, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			o.Store = filepath.Join(o.Dir, "disk", "store")
			onSmallDisk(t, o, fmt.Sprintf(`for ((room = 1; ; room += %[2]d)); do
					limit %[1]s $room
					hf-run submit "$1" --load-only --run-id run 2>said && break || code=$?
					blames_the_disk $code
					[ -z "$(find disk -path '*/jobs/run/*' -o -path '*/.tmp/*'; ls -A "$TMPDIR")" ]
				done
				[ $room -gt 5 ]
				hf-run wait run --get jobs.message >said || [ $? = 1 ]
				grep -q 'exited with 3\|no space left' said
				limit %[1]s 9999
				hf-run retry run
				hf-run wait run`, unit, step), o.Manifest(source.Directory, plan.NoInference))
		})
	}
}

func TestAWholeRunWithFewDescriptorsAndNoRoot(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	for i := range 100 {
		dir := filepath.Join(o.Tasks, "hello", "environment", fmt.Sprint(i))
		clitest.Must(t, os.Mkdir(dir, 0o755))
		clitest.Must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o644))
	}
	cmd := o.Command("bash", "-ec", `ulimit -n 64; export GOMAXPROCS=64 PATH=$PWD/bin:$PATH
		[ "$(id -u)" != 0 ]
		id=$(hf-run "$@" --get run_id)
		hf-run wait "$id" || { hf-run logs "$id"; exit 1; }
		hf-run fetch "$id" results`, "bash")
	cmd.Args = append(cmd.Args, o.SubmitArgs(o.Manifest(source.Directory, plan.Endpoint))...)
	if os.Geteuid() == 0 {
		const nobody = 65534
		// That user may be unable to enter the checkout.
		o.Must("bash", "-ec", `mkdir bin && for name in $1; do cp "${0%/*}/$name" bin; done && cp "$0" bin`, harbortest.Program(t), strings.Join(launchtest.Programs, " "))
		_, err := harbortest.Install(filepath.Join(o.Dir, "bin", filepath.Base(harbortest.Program(t))), o.Harbor.Dir)
		clitest.Must(t, err)
		o.Must("chown", "-hR", fmt.Sprint(nobody), filepath.Dir(o.Harbor.Dir))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if tries := launchtest.Tries(t, filepath.Join(o.Dir, "results")); len(tries) != launchtest.Trials || len(names(t, o.TempDir)) > 0 {
		t.Errorf("got the tries %+v, and the temporary files %q", tries, names(t, o.TempDir))
	}
}
