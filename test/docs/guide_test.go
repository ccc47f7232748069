package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

var fenced = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

func TestTheFirstRunPrintsWhatTheGuideShows(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) {
		blocks := map[string]string{}
		for _, block := range fenced.FindAllStringSubmatch(read(t, inTree("docs/guide/first-run.md")[0]), -1) {
			blocks[block[1]] += block[2]
		}
		home, bin := t.TempDir(), clitest.Bin(t, append([]string{"hf-evidence"}, launchtest.Programs...)...)
		clitest.Must(t, os.CopyFS(filepath.Join(home, "examples"), os.DirFS(inTree("examples")[0])))
		cmd := exec.Command("bash", "-ec", blocks["sh"])
		cmd.Dir, cmd.Env = home, append([]string{"HOME=" + home, "PATH=" + bin + ":" + os.Getenv("PATH")}, harbortest.QuietEnv...)
		out, err := cmd.CombinedOutput()
		if err != nil || blocks["text"] == "" {
			t.Fatalf("%v\n%s", err, out)
		}
		for line := range strings.Lines(blocks["text"]) {
			if !strings.Contains(string(out), line) {
				t.Errorf("%q is not in\n%s", line, out)
			}
		}
	})
}

func TestTroubleshootingNamesRealCodes(t *testing.T) {
	t.Parallel()
	known := read(t, inTree("docs/reference/generated/codes.md")[0])
	for line := range strings.Lines(read(t, inTree("docs/guide/troubleshooting.md")[0])) {
		firstCell, _, _ := strings.Cut(line, " | ")
		for _, code := range regexp.MustCompile("`[a-z]+_[a-z_]+`").FindAllString(firstCell, -1) {
			if !strings.Contains(known, code) {
				t.Errorf("there is no code %s", code)
			}
		}
	}
}
