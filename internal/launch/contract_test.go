package launch

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheContractLinksNoStoreDriver(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields(string(out)) {
		if name == "net/http" || strings.Contains(name, "/internal/objects/") {
			t.Errorf("it links %s", name)
		}
	}
}
