package identity

import (
	"maps"
	"strings"
)

// Honor holds c, which a user vouches for, to what a job's own files record. It returns where c says something else.
// What the files leave unknown c may supply, and the terms that c omits are added to it.
func (c *Context) Honor(recorded *Context) (p Problems) {
	agree := func(what, ours, theirs string) {
		p.Need(ours == theirs || theirs == Unknown, "the context has the %s %q, and the job ran with %q", what, ours, theirs)
	}
	agree("Harbor version", c.Runtime.HarborVersion, recorded.Runtime.HarborVersion)
	if recorded.Stack.Components[RoleGenerator].ID == Unknown { // no trial could be read
		return p
	}
	if recorded.Environment.IsKnown() {
		agree("environment", c.Environment.HarborType, recorded.Environment.HarborType)
	}
	if c.Model != nil && recorded.Model != nil { // not a Historical context
		agree("model", c.Model.Model, recorded.Model.Model)
		agree("model provider", c.Model.Provider, recorded.Model.Provider)
		agree("agent version", c.Subject().Version, recorded.Subject().Version)
		p.Need(c.Subject().Version != recorded.Subject().Version || c.Subject().Digest == recorded.Subject().Digest,
			"the context has another agent, or other settings of it, than the job ran with")
		if deployment := recorded.Model.DeploymentDigest; c.Model.DeploymentDigest == "" {
			model := *c.Model
			model.DeploymentDigest, c.Model = deployment, &model
		} else {
			p.Need(deployment == "" || deployment == c.Model.DeploymentDigest, "the context has another deployment of the model than the job ran with")
		}
	}
	p = append(p, c.honorTerms(recorded)...)
	c.Seal()
	return p
}

func (c *Context) honorTerms(recorded *Context) (p Problems) {
	ours, theirs := c.Stack.Components[RoleIntegration], recorded.Stack.Components[RoleIntegration]
	p.Need(ours == theirs || ours.ID != theirs.ID || c.Runtime != recorded.Runtime ||
		isPreset(ours, c.Runtime) && isPreset(theirs, c.Runtime),
		"the context has other timeout multipliers than the job ran with")
	for _, name := range c.Settings.Differing(recorded.Settings) {
		isOwn := strings.HasPrefix(name, declaredPrefix) || strings.HasPrefix(name, recordedPrefix)
		p.Need(c.Settings[name] == "" || isOwn && recorded.Settings[name] == "", "the context has another %s than the job ran with", name)
	}
	if len(recorded.Settings) > 0 {
		all := maps.Clone(recorded.Settings)
		maps.Copy(all, c.Settings)
		c.Settings = all
	}
	c.keepDisplaced(recorded)
	return p
}
