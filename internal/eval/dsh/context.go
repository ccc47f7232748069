package dsh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Context is a job's evaluation-context.json, of either protocol.
type Context struct {
	SchemaVersion int                   `json:"schema_version"`
	Mode          string                `json:"mode"`
	Candidate     identity.Candidate    `json:"candidate"`
	Model         identity.ModelBinding `json:"candidate_model_binding"`
	Dataset       struct {
		ID       string `json:"dataset_id"`
		Version  string `json:"version"`
		Digest   string `json:"source_digest"`
		Tasks    int    `json:"task_count"`
		Eligible *bool  `json:"promotion_eligible"`
	} `json:"dataset"`
	Stack       identity.OwnStack `json:"evaluation_stack"`
	Environment map[string]any    `json:"execution_environment"`
	Runtime     map[string]any    `json:"runtime"`

	// Only a Historical context has these.
	Protocol string          `json:"protocol"`
	Target   identity.Target `json:"evaluation_target"`
	Source   struct {
		Kind   string `json:"kind"`
		Policy any    `json:"redaction_policy"`
	} `json:"generation_source"`
}

func (c *Context) problem() string {
	switch {
	case c.Protocol != "" && (!canonical.IsDigest(c.Target.Digest) || c.Target.BatchID == "" || c.Target.RecordCount < 1):
		return "its evaluation_target is incomplete"
	case c.Protocol != "":
		return ""
	case c.SchemaVersion != 3:
		return fmt.Sprintf("schema_version is %d, want 3", c.SchemaVersion)
	case !c.Candidate.IsComplete() || c.Model.Model == "":
		return "it lacks the candidate or the model"
	}
	return ""
}

func label(s string) string { return evidence.Label(nil, cmp.Or(s, identity.Unknown)) }

func text(fields map[string]any, name string) string {
	s, _ := fields[name].(string)
	return evidence.Label(nil, s)
}

// Context returns the job's context: what Harbor recorded, which is in spec, and what the plugin declares.
// A stack that cannot be used adds a flaw.
func (j *Job) Context(spec identity.Spec) *identity.Context {
	declared := j.context
	if declared == nil {
		return spec.Context()
	}
	spec.Settings = maps.Collect(maps.All(spec.Settings))
	spec.Settings.Set("dsh.dataset", declared.Dataset.Digest)
	spec.Settings.Set("dsh.runtime", declared.Runtime)
	spec.Settings.Set("dsh.measurement", j.measurement)
	spec.DatasetID, spec.TaskCount = label(declared.Dataset.ID), max(spec.TaskCount, min(declared.Dataset.Tasks, identity.MaxTrials+1))
	spec.Runtime.IntegrationVersion = "harbor-dsh-evolution/" + text(declared.Runtime, "integration_version")
	imageIdentity := declared.describeEnvironment(&spec)
	// The plugin hands its agent the candidate by paths and ports, which differ from job to job. Its digest says it all.
	spec.Agent = identity.Agent{ID: label(declared.Candidate.ID), Name: label(declared.Candidate.ID), Version: label(declared.Candidate.Version)}
	m := declared.Model
	spec.Model = identity.Model{
		Provider: label(m.Provider), Model: label(m.Model), Transport: label(m.Transport), Protocol: label(m.Protocol),
		ReasoningEffort: evidence.Label(nil, m.ReasoningEffort), Profile: []any{spec.Model.Provider, spec.Model.Model, spec.Model.Profile},
	}
	c := spec.Context()
	c.Candidate.Digest, c.Dataset.Version = declared.Candidate.Digest, label(declared.Dataset.Version)
	if c.Environment.IsContainer() {
		c.Environment.ImageIdentity = imageIdentity
	}
	if declared.Mode == identity.PromotionEligible {
		c.Mode = declared.Mode
	}
	withStack := *c
	if problems := withStack.Adopt(declared.stack()); len(problems) > 0 {
		j.flaw(evidence.Malformed, "%s: %s", ContextName, problems[0])
	} else {
		c = &withStack
	}
	if declared.Protocol != "" {
		target := identity.Target{BatchID: label(declared.Target.BatchID), Digest: declared.Target.Digest, RecordCount: declared.Target.RecordCount}
		c.Observe(target, identity.GenerationSource{Kind: label(declared.Source.Kind), RedactionPolicy: identity.Hash("dsh-redaction/v1", declared.Source.Policy)})
	}
	c.Seal()
	return c
}

// stack returns the declared stack with names that are safe to show. The judge's parameters become a digest.
func (c *Context) stack() *identity.OwnStack {
	own := &identity.OwnStack{ID: label(c.Stack.ID), Version: label(c.Stack.Version), Components: map[string]identity.OwnComponent{}}
	for role, part := range c.Stack.Components {
		part.ID, part.Version = label(part.ID), label(part.Version)
		own.Components[role] = part
	}
	judge := c.Stack.Judge
	own.Judge = map[string]any{
		"provider": text(judge, "provider"), "model": text(judge, "model"), "version": text(judge, "version"),
		"digest": identity.Hash("dsh-judge/v1", judge),
	}
	return own
}

// describeEnvironment adds the declared machine to spec, and returns the identity of the images, if the plugin saw them all.
func (c *Context) describeEnvironment(spec *identity.Spec) (imageIdentity string) {
	facts, place := maps.Clone(c.Environment), &spec.Environment
	if facts["kind"] != identity.Docker { // of two accounts, the weaker isolation holds
		place.Type = identity.Host
	}
	place.Machine = identity.Machine{OS: text(facts, "platform"), Release: text(facts, "platform_release"), Architecture: text(facts, "architecture")}
	place.Engine = identity.Engine{Version: text(facts, "docker_version"), Platform: text(facts, "docker_platform")}
	// The plugin lists the images by the ids of the trials, so its own digest of them is never the same for two jobs.
	if byTrial, _ := facts["image_identities"].(map[string]any); facts["image_identity"] != nil {
		var images []string
		for _, image := range byTrial {
			images = append(images, fmt.Sprint(image))
		}
		slices.Sort(images)
		imageIdentity = identity.Hash("dsh-images/v1", slices.Compact(images))
	}
	for _, derived := range []string{"image_identities", "image_identity", "runtime_fingerprint"} {
		delete(facts, derived)
	}
	spec.Settings.Set("dsh.environment", facts)
	return imageIdentity
}
