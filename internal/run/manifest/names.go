package manifest

import (
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// CheckNames looks for agents and an environment that the run's Harbor lacks. It is no part of [Parse], since a later Harbor may have them.
// A name that is close to a known one is an error, if the release is a supported one. The others are doubts.
func (m *Manifest) CheckNames() (doubts []*fault.Error, err error) {
	var misspelt fault.List
	release := catalog.Release(m.Execution.HarborVersion)
	check := func(at *strictyaml.Field, name, kind string, known []string) {
		if slices.Contains(known, name) {
			return
		}
		problem := at.Fault("unknown_"+kind, "is %s, which is no %s of Harbor %s", fault.Quote(name), kind, release.Nearest().Series())
		if meant := strictyaml.Nearest(name, known); meant != "" && release.RangeWarning() == "" {
			misspelt.Add(problem.WithHint("did you mean %s?", meant))
		} else {
			doubts = append(doubts, problem.WithHint("for a class of your own give import_path; for a newer Harbor, execution.harbor_version"))
		}
	}
	for i, agent := range m.Matrix.Agents {
		if agent.ImportPath == "" && !strings.Contains(agent.Name, ":") { // acp:NAME is looked up in a registry
			check(m.at("matrix.agents").Index(i).Key("name"), agent.Name, "agent", catalog.AgentNames(release))
		}
	}
	if e := m.Execution.Environment; e != nil && e.Type != "" && e.ImportPath == "" {
		check(m.at("execution.environment"), e.Type, "environment", catalog.EnvironmentNames(release))
	}
	return doubts, misspelt.Err()
}
