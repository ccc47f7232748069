package harbor

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

//go:embed testdata/catalog.py
var catalogScript string

func TestCatalogIsHarbors(t *testing.T) {
	t.Parallel()
	if all := catalog.Supported(); all[0] != harbortest.Oldest || all[len(all)-1] != harbortest.Newest || catalog.Default != harbortest.Newest {
		t.Fatalf("the tests do not run the ends of %v", all)
	}
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		var theirs struct {
			Agents       map[string]bool // whether it is installed in the sandbox
			Environments map[string]environment
		}
		clitest.Must(t, json.Unmarshal(h.Python(t, catalogScript), &theirs))
		release := catalog.Release(h.Release)
		if got, want := catalog.AgentNames(release), slices.Sorted(maps.Keys(theirs.Agents)); !slices.Equal(got, want) {
			t.Errorf("agents:\ngot  %v\nwant %v", got, want)
		}
		for name, installed := range theirs.Agents {
			if catalog.AgentInSandbox(name) != installed {
				t.Errorf("the agent %s runs in the sandbox: %t", name, installed)
			}
		}
		want := append(slices.Collect(maps.Keys(theirs.Environments)), catalog.Host)
		if slices.Sort(want); !slices.Equal(catalog.EnvironmentNames(release), want) {
			t.Errorf("environments:\ngot  %v\nwant %v", catalog.EnvironmentNames(release), want)
		}
		for name, e := range theirs.Environments {
			switch name {
			case catalog.Podman, "kata": // Docker's class, which keeps these two for itself
				e.Grants = slices.DeleteFunc(slices.Clone(theirs.Environments[catalog.Docker].Grants), func(n catalog.Need) bool { return n == catalog.NeedGPU || n == catalog.NeedWindows })
			case "wandb": // a subclass
				e.Grants = theirs.Environments["cwsandbox"].Grants
			}
			e.compare(t, name, release)
		}
	})
}

// environment is what Harbor's source says of one.
type environment struct {
	Extra, Source string
	Grants        []catalog.Need
}

func (e environment) compare(t *testing.T, name string, release catalog.Release) {
	ours, _ := catalog.LookupEnvironment(name)
	if ours.Extra != e.Extra {
		t.Errorf("%s needs the extra %q, not %q", name, e.Extra, ours.Extra)
	}
	for _, need := range []catalog.Need{catalog.NeedGPU, catalog.NeedTPU, catalog.NeedWindows, catalog.NeedNoNetwork, catalog.NeedAllowlist, catalog.NeedFractionalCPUs} {
		if granted := slices.Contains(e.Grants, need); ours.Lacks(need, release) == granted && (need != catalog.NeedFractionalCPUs || release.Since(25)) {
			t.Errorf("%s meets the need %s: %t", name, need, granted)
		}
	}
	for _, variable := range ours.Variables {
		if !strings.Contains(e.Source, variable) && release == harbortest.Newest {
			t.Errorf("the source of %s does not mention %s", name, variable)
		}
	}
}
