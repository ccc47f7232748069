package main

import (
	"slices"
	"testing"

	"github.com/invopop/jsonschema"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
)

func TestScripts(t *testing.T) {
	clitest.Scripts(t, testscript.Params{Cmds: evidencetest.Commands}, "hf-evidence", "hf-gate")
}

// protocol narrows the schema of a context to the common fields and its own, some of which have one value.
func protocol(constants map[string]any, own ...string) func(*jsonschema.Schema) {
	return func(s *jsonschema.Schema) {
		own := append(own, "mode", "dataset", "evaluation_stack", "execution_environment", "runtime", "digest", "full_digest")
		s.Required = nil
		for pair := s.Properties.Oldest(); pair != nil; {
			name, property := pair.Key, pair.Value
			pair = pair.Next()
			if property.Const = constants[name]; property.Const != nil || slices.Contains(own, name) {
				s.Required = append(s.Required, name)
			} else if name != "settings" {
				s.Properties.Delete(name)
			}
		}
	}
}

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "evidence-summary", "Summary of a run's evidence", evidence.Summary{}, evidencetest.NullableMeans)
	clitest.Schema(t, "evidence-brief", "Brief of a summary", evidence.Brief{}, evidencetest.NullableMeans)
	clitest.Schema(t, "evidence-baseline", "One line about a job or a summary", collect.Listing{}, evidencetest.NullableMeans)
	clitest.Schema(t, "evidence-ref", "Ref to a piece of a run's evidence", evidence.Ref{})
	clitest.Schema(t, "evidence-record", "What a ref leads to", evidence.Record{})
	clitest.Schema(t, "evaluation-contract", "Evaluation contract", identity.ContractFile{})
	clitest.Schema(t, "evidence-comparison", "Comparison of two runs", gate.Comparison{})
	clitest.Schema(t, "evaluation-stack", "A user's own parts of an evaluation stack", identity.OwnStack{})
	clitest.Schema(t, "candidate-context", "Candidate evaluation context", identity.Context{},
		protocol(map[string]any{"schema_version": 3}, "candidate", "candidate_model_binding"))
	clitest.Schema(t, "historical-context", "Historical evaluation context", identity.Context{}, protocol(map[string]any{
		"schema_version": 2, "mode": "diagnostic", "promotion_eligible": false, "execution_mode": "observe-existing",
		"protocol": "historical-generation-evaluation-context/v2", "job_kind": "historical-generation-evaluation",
	}, "evaluation_target", "generation_source"))
}
