package harbor_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

const printErrorPolicies = `
import dataclasses, json
from harbor.models.trial.error_policy import ERROR_POLICIES, UNKNOWN_ERROR_POLICY
print(json.dumps({name: dataclasses.asdict(policy) for name, policy in {**ERROR_POLICIES, "SomethingNew": UNKNOWN_ERROR_POLICY}.items()}))`

func TestExceptionsAreClassifiedAsHarborDoes(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, h harbortest.Real) {
		var policies map[string]struct {
			Retry  bool `json:"should_retry"`
			Counts bool `json:"has_valid_reward"`
		}
		clitest.Must(t, json.Unmarshal(h.Python(t, printErrorPolicies), &policies))
		// Harbor tries again when credit has run out, where a run stops; and it drops a cancelled trial, which a run resumes.
		retriedOtherwise := []string{"ApiUsageLimitError", "CancelledError"}
		for name, policy := range policies {
			result := harbor.TrialResult{Attempted: harbor.Attempted{Exception: &harbor.Exception{Type: name}}}
			unrewarded := result.Outcome()
			result.Verifier = &harbor.VerifierResult{Rewards: map[string]harbor.Number{"reward": {Valid: true}}}
			if counts := result.Outcome().Counts; counts != policy.Counts {
				t.Errorf("%s: the reward counts for us: %t", name, counts)
			}
			if agree := (unrewarded.Next == harbor.Retry) == policy.Retry; agree == slices.Contains(retriedOtherwise, name) {
				t.Errorf("%s: we go on to %s, and Harbor's should_retry is %t", name, unrewarded.Next, policy.Retry)
			}
			if (unrewarded.Fault == harbor.UnknownFault) != (name == "SomethingNew") {
				t.Errorf("%s has the fault %q", name, unrewarded.Fault)
			}
		}
		var added []string
		for _, fault := range []harbor.Fault{
			harbor.AgentFault, harbor.VerifierFault, harbor.RequestFault, harbor.SandboxFault,
			harbor.ProviderFault, harbor.AccountFault, harbor.SetupFault, harbor.Cancelled,
		} {
			added = append(added, slices.DeleteFunc(fault.Exceptions(), func(name string) bool { _, listed := policies[name]; return listed })...)
		}
		if want := []string{"BadGatewayError", "MidStreamFallbackError", "PaymentRequiredError"}; !slices.Equal(added, want) {
			t.Errorf("beyond Harbor's table we have %v, want %v", added, want)
		}
	})
}
