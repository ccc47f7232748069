package architecture

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// Every group may import these, and itself.
const base = "pkg/fault pkg/canonical pkg/source sys text"

// mayImport is the architecture. A group is a folder of internal, or a package of pkg.
// Commands may import all but testkit, which is for tests and tools.
var mayImport = map[string]string{
	"pkg/fault": "", "pkg/canonical": "", "pkg/source": "",
	"sys": "", "text": "", "payload": "", "remote": "", "run": "",

	"pkg/bundle": "payload",
	"pkg/plan":   "run",
	"pkg/gitpin": "remote",
	"objects":    "remote run",
	"pkg/store":  "objects run pkg/bundle",
	"results":    "run",

	"cli":      "pkg/bundle",
	"harbor":   "run pkg/bundle",
	"planning": "harbor run pkg/bundle pkg/plan",
	"eval":     "harbor results run",
	"job":      "eval harbor results remote run pkg/plan",
	"launch":   "objects results remote run pkg/bundle pkg/gitpin pkg/plan pkg/store",
}

const module = "github.com/hfpipe/hfpipe/"

func groupOf(pkg string) string {
	parts := strings.Split(strings.TrimPrefix(pkg, module), "/")
	switch parts[0] {
	case "internal":
		return parts[1]
	case "pkg":
		return "pkg/" + parts[1]
	}
	return parts[0]
}

func allowed(from, to string) bool {
	switch from {
	case "test", "testkit", "tools", to:
		return true
	case "cmd":
		return to != "testkit"
	}
	rule, known := mayImport[from]
	return known && slices.Contains(strings.Fields(base+" "+rule), to)
}

func goList(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = clitest.Root(), os.Stderr
	out, err := cmd.Output()
	clitest.Must(t, err)
	return string(out)
}

func TestImports(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		packages := strings.Fields(line)
		for _, imported := range packages[1:] {
			if strings.HasPrefix(imported, module) && !allowed(groupOf(packages[0]), groupOf(imported)) {
				t.Errorf("%s may not import %s", strings.TrimPrefix(packages[0], module), strings.TrimPrefix(imported, module))
			}
		}
	}
}

func TestTheContractOfATargetLinksNoStoreDriver(t *testing.T) {
	for dependency := range strings.FieldsSeq(goList(t, "-deps", "./internal/launch")) {
		if strings.HasPrefix(dependency, module+"internal/objects/") || dependency == module+"internal/remote/hub" {
			t.Errorf("internal/launch links %s", dependency)
		}
	}
}

func TestEvaluationRunsNoProgram(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/eval/...")) {
		if packages := strings.Fields(line); slices.Contains(packages, "os/exec") {
			t.Errorf("%s imports os/exec", packages[0])
		}
	}
}

func TestEveryGroupSaysWhatItHoldsAndMayImport(t *testing.T) {
	groups, err := os.ReadDir(filepath.Join(clitest.Root(), "internal"))
	clitest.Must(t, err)
	for _, group := range groups {
		doc, _ := os.ReadFile(filepath.Join(clitest.Root(), "internal", group.Name(), "doc.go"))
		_, stated, found := strings.Cut(string(doc), "may import")
		for name := range strings.FieldsSeq(mayImport[group.Name()]) {
			found = found && strings.Contains(stated, name)
		}
		if !found {
			t.Errorf("internal/%s/doc.go must say what lives there, and that it \"may import\" %q", group.Name(), mayImport[group.Name()])
		}
	}
}
