package manifest

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// Agent is what solves the tasks. In YAML its name alone may stand for it.
type Agent struct {
	// What rules and reports call it. The default follows from its name.
	ID string `json:"id" rule:"form=id"`
	// Harbor's name for it. With import_path it is only a label, and may be left out.
	Name string `json:"name,omitempty" rule:"shorthand"`
	// The version that Harbor installs. Without it, that is the newest.
	Revision string `json:"revision,omitempty"`
	// What revision is: the version of a package (the default), a commit, or a commit of Harbor for an agent that is part of it.
	RevisionKind string `json:"revision_kind,omitempty" rule:"enum=package,git,harbor-source"`
	// A class of your own, module:Class.
	ImportPath string       `json:"import_path,omitempty" rule:"form=import"`
	Source     *AgentSource `json:"source,omitempty"`
	// The version that a harbor-source agent reports.
	ReportedVersion string `json:"reported_version,omitempty"`
	// Harbor's kwargs for the agent.
	Parameters strictyaml.Object `json:"parameters"`
	// Variables for the agent.
	Env map[string]string `json:"env,omitempty"`
	// Names of secrets for the agent, beside the model's key.
	Secrets []string `json:"secrets,omitempty" rule:"unique form=variable"`
	// Folders of skills inside source, or https://github.com/OWNER/NAME/tree/COMMIT/PATH.
	Skills []string `json:"skills,omitempty" rule:"unique filled"`
	AgentSettings
}

// AgentSource is a local folder with the agent's code or skills, which travels as a bundle. In YAML its path alone may stand for it.
type AgentSource struct {
	// The folder from which import_path is imported. A relative path starts at the manifest.
	Path string `json:"path" rule:"required shorthand form=unpadded"`
	Bundling
}

// NeedsInference reports whether the agent asks the model of its cell, if that has one.
func (a *Agent) NeedsInference() bool { return a.Name != "oracle" && a.Name != "nop" }

// InProcess reports whether the agent asks the model from Harbor's own process. Others may do so from the task's environment.
func (a *Agent) InProcess() bool {
	return a.ImportPath == "" && (!catalog.AgentInSandbox(a.Name) || a.Name == "terminus" || a.Name == "terminus-1")
}

// Version returns the version that Harbor is asked to install, or "". An agent that is part of Harbor has nothing to install.
func (a *Agent) Version() string {
	if !a.NeedsInference() || a.InProcess() || a.RevisionKind == "harbor-source" {
		return ""
	}
	return a.Revision
}

// Identified reports whether the manifest tells one state of the agent's code from another.
// It does not for a class that is imported from the machine and has no revision.
func (a *Agent) Identified() bool { return a.ImportPath == "" || a.Source != nil || a.Revision != "" }

var pinnedSkill = regexp.MustCompile(`^https://github\.com/[\w.-]+/[\w.-]+/tree/[0-9a-f]{40}(/\S+)?$`)

// SkillPaths returns the skills as Harbor's config takes them. dir is where the agent's folder was extracted.
func (a *Agent) SkillPaths(dir string) []string {
	skills := slices.Clone(a.Skills)
	for i, skill := range skills {
		if !pinnedSkill.MatchString(skill) {
			skills[i] = path.Join(dir, skill)
		}
	}
	return skills
}

// AgentSources returns the ids of the agents that have a folder and a cell, in order.
func (m *Manifest) AgentSources() []string {
	ids := []string{}
	for _, cell := range m.Matrix.Cells() {
		if cell.Agent.Source != nil {
			ids = append(ids, cell.Agent.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (a *Agent) check(at *strictyaml.Field) {
	_, class, _ := strings.Cut(a.ImportPath, ":")
	if a.Name = cmp.Or(a.Name, class); a.Name == "" {
		if at.Key("import_path").Sound() {
			at.Key("name").Record("missing_field", "is required unless there is an import_path")
		}
	} else if a.ID == "" {
		a.ID = IDFor(a.Name)
	}
	if at.Key("revision_kind").Given() {
		presentExactly(at.Key("revision"), true, "revision_kind is given")
	} else if a.Revision != "" {
		a.RevisionKind = "package"
	}
	if at.Key("revision_kind").Sound() {
		builtIn := a.RevisionKind == "harbor-source"
		presentExactly(at.Key("reported_version"), builtIn, "revision_kind is harbor-source")
		if builtIn && a.ImportPath != "" {
			at.Key("import_path").Reject("is not allowed when revision_kind is harbor-source: that agent is Harbor's own")
		}
	}
	for parameter := range at.Key("parameters").Children() {
		if key := parameter.Name(); key == "" || key != strings.TrimSpace(key) || strings.Contains(key, "=") {
			parameter.Reject("cannot be a parameter's name: it is empty, has white space around it, or holds =")
		}
	}
	rejectSecretKeys(at.Key("parameters"))
	a.checkFiles(at)
	for i, server := range a.MCPServers {
		server.check(at.Key("mcp_servers").Index(i))
	}
}

// checkFiles demands that whatever the agent loads is in its folder, or pinned.
func (a *Agent) checkFiles(at *strictyaml.Field) {
	if a.Source != nil {
		a.Source.check(at.Key("source"))
		if !at.Key("import_path").Given() && len(a.Skills) == 0 {
			at.Key("source").Reject("is not used: the agent has neither import_path nor skills")
		}
	}
	for skill := range at.Key("skills").Children() {
		name := path.Clean(skill.Text())
		outside := path.IsAbs(name) || strings.HasPrefix(name+"/", "../") || strings.Contains(name, ":")
		if !pinnedSkill.MatchString(skill.Text()) && (outside || a.Source == nil) {
			skill.Reject("must be a folder inside the agent's source, or pinned to a commit").
				WithHint("give the agent source: DIR and name the folder from there, or write https://github.com/OWNER/NAME/tree/COMMIT/PATH")
		}
	}
}
