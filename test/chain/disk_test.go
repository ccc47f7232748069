package chain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
)

// mounting runs a script that may mount a tmpfs, which no other process sees.
func (s sandbox) mounting(script string) {
	s.Helper()
	if code, _ := s.try("unshare -rm mount -t tmpfs none place"); code != 0 {
		clitest.Skip(s.T, "this user cannot mount a tmpfs")
	}
	s.write("mounting.sh", []byte(script))
	s.sh("unshare -rm sh -eu mounting.sh")
}

func TestDestinationIsAMountPoint(t *testing.T) {
	newSandbox(t).mounting(`
		mount -t tmpfs none place && mkdir place/lost+found
		hf-extract place --from stream
		rmdir place/lost+found
		diff -r tree place
		mount -t tmpfs none place
		hf-bundle tree -o place
		hf-verify place | cmp - stream`)
}

// fillDisk gives the writer a disk with more and more room, first blocks and then inodes, until it succeeds.
// After each failure the disk is enlarged, and a rerun must leave just what an undisturbed run does.
const fillDisk = `
	writer() { %s; }
	whole() { %s; }
	debris() { %s; }
	fail() { echo "with $limit=$room: $1" && cat messages && exit 1; }
	mount -t tmpfs none place && writer >/dev/null && find place | sort >undisturbed && umount place
	for limit in nr_blocks nr_inodes; do
		room=2 status=1
		while [ $status != 0 ]; do
			mount -t tmpfs -o $limit=$room none place
			head -c 1 stream >place/filler # so that the first try finds next to no room
			writer >output 2>messages && status=0 || status=$?
			if [ $status != 0 ]; then
				[ $status = 3 ] && grep -qi 'no space left' messages || fail "exit $status"
				! grep -q network messages || fail "it blames the network"
				[ ! -s output ] || fail "it printed a result"
				[ -z "$(debris)" ] || fail "it left $(debris)"
				mount -o remount,$limit=100000 none place
				writer >output 2>messages || fail "the rerun failed"
				echo $limit >>failures
			fi
			rm place/filler
			whole || fail "the result is wrong"
			find place | sort | diff undisturbed - || fail "the rerun left something"
			umount place
			room=$((room + 1 + room * room / (room + 12)))
		done
	done
	grep -q nr_blocks failures`

func TestFullDisk(t *testing.T) {
	t.Parallel()
	const anything = "find place -mindepth 1 ! -name filler"
	server := gittest.NewServer(t)
	commit := server.Repository("acme/bench").Commit("main", gittest.Files{"tasks/a/1": gittest.Text(strings.Repeat("1", 20_000)), "tasks/z": gittest.Text("z")})
	checkout := fmt.Sprintf("hf-gitpin acme/bench %s tasks --mirror %s --checkout ", commit, server.URL)
	for name, c := range map[string]struct{ writer, whole, debris string }{
		"extract":             {"hf-extract place/new/out --from stream", "diff -r tree place/new/out", anything},
		"save":                {"hf-bundle tree -o place/out", "hf-verify place/out | cmp - stream", anything},
		"the spool of a pipe": {"TMPDIR=place hf-bundle tree", "cmp output stream", anything},
		"the spool of a tar":  {"tar -C tree -c . | TMPDIR=place hf-bundle -", "cmp output stream", anything},
		"pack":                {"hf-plan pack examples/demo.yaml --source-lock lock --tasks tasks -o place/out", "hf-plan check place/out >/dev/null", anything},
		"checkout":            {checkout + "place/out", `test "$(cat place/out/z)" = z`, anything},
		"git's scratch":       {"rm -rf out && TMPDIR=$PWD/place " + checkout + "out", `test "$(cat out/z)" = z`, anything},
		// A payload without a manifest is no bundle, and the rerun completes it.
		"put": {
			"hf-stage put --store place/store <stream", "hf-stage get --store place/store $(hf-bundle tree --emit digest) | cmp - stream",
			"find place -type f ! -name filler ! -name payload.tar.zst",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSandbox(t)
			clitest.Bin(t, "hf-plan", "hf-gitpin", "hf-stage")
			s.addPlanInputs()
			s.mounting(fmt.Sprintf(fillDisk, c.writer, c.whole, c.debris))
		})
	}
}

// addPlanInputs writes what hf-plan pack needs: examples, lock and tasks.
func (s sandbox) addPlanInputs() {
	s.must(os.CopyFS(filepath.Join(s.dir, "examples"), os.DirFS(filepath.Join(clitest.Root(), "examples"))))
	s.sh("hf-bundle examples/tasks --emit lock > lock && hf-plan tasks examples/tasks > tasks")
}

func TestFullDiskUnderAMountPointAsDestination(t *testing.T) {
	newSandbox(t).mounting(`
		for limit in size=2m nr_inodes=3; do
			mount -t tmpfs -o $limit none place
			hf-extract place --from stream 2>messages && status=0 || status=$?
			test $status = 3
			grep -q 'no space left' messages
			test -z "$(ls -A place)"
		done`)
}

func TestCollectorFreesAFullDisk(t *testing.T) {
	s := newSandbox(t)
	clitest.Bin(t, "hf-stage")
	s.mounting(`
		mount -t tmpfs -o size=8m none place
		hf-stage put --store place <stream
		if cat /dev/zero >place/filler; then exit 1; fi
		hf-stage gc --store place --grace 0 --delete | grep '"action":"deleted"'
		test -z "$(hf-stage ls --store place)"
		cat place/deleted-bundles/sha256/*/*.json`)
}
