package harbor

import (
	"maps"
	"slices"
	"time"
)

// Fault says who is to blame for a trial's exception, or for its lack of a reward.
type Fault string

// The faults. Only with none, the agent's or an unknown one does a reward count.
const (
	NoFault       Fault = ""
	AgentFault    Fault = "agent"
	VerifierFault Fault = "verifier"
	RequestFault  Fault = "request" // the provider refused what the agent sent
	SandboxFault  Fault = "sandbox"
	ProviderFault Fault = "provider"
	AccountFault  Fault = "account" // a login, credit, or a model that the account does not have
	SetupFault    Fault = "setup"   // Harbor's installation or settings
	Cancelled     Fault = "cancelled"
	UnknownFault  Fault = "unknown"
)

// Next is what a run does after a try.
type Next string

const (
	// Done means that the try stands, with or without a reward. Another would give a weak agent more chances than a strong one.
	Done Next = "done"
	// Retry means that the try says nothing about the agent, and that another may go better.
	Retry Next = "retry"
	// Stop means that every further try would fail in the same way until the operator acts.
	Stop Next = "stop"
)

// DefaultReward is the name under which Harbor stores the content of reward.txt.
const DefaultReward = "reward"

// Outcome is the one reading of a trial's result, shared by the Job and the evidence.
type Outcome struct {
	Fault Fault
	// Exception is the one that decided the fault, if any, and Step the step that raised it.
	Exception *Exception
	Step      string
	// Counts says that the trial has a finite reward, and that no exception voids it.
	Counts bool
	Next   Next
	Usage  Usage
}

// Usage is what a trial consumed, summed over its steps. A figure that the agent did not report is not Valid.
type Usage struct {
	AgentResult
	Time, AgentTime time.Duration
}

// Outcome reads the result. An exception that stops the run decides; else the earliest that voids the reward; else the earliest.
func (r *TrialResult) Outcome() Outcome {
	rewarded := r.Verifier.hasReward()
	outcome := Outcome{Counts: rewarded, Next: Done}
	if !rewarded {
		outcome.Fault = VerifierFault
	}
	gravest := 0
	// A trial's own exception ends it, so it comes after those of its steps.
	for _, step := range append(slices.Clip(r.Steps), StepResult{Attempted: r.Attempted}) {
		if step.Exception == nil {
			continue
		}
		if read, gravity := step.outcome(rewarded); gravity > gravest {
			outcome, gravest = read, gravity
			outcome.Step = step.Name
		}
	}
	outcome.Usage = r.usage()
	return outcome
}

// The gravity of an exception decides between several in one trial.
const (
	harmless = iota + 1
	voidsReward
	stopsRun
)

// outcome reads the exception of a trial or a step. rewarded is the whole trial's.
func (a Attempted) outcome(rewarded bool) (outcome Outcome, gravity int) {
	e, fault := a.Exception, FaultOf(a.Exception.Type)
	// A reward.json of the wrong shape raises pydantic's error, not one of Harbor's own.
	if e.Type == "ValidationError" && !rewarded && !a.VerifierTime.StartedAt.IsZero() {
		fault = VerifierFault
	}
	keeps, next := fault.KeepsReward(), fault.next()
	if e.Override.RewardCounts != nil {
		keeps = *e.Override.RewardCounts
	}
	switch retry := e.Override.Retry; {
	case keeps && rewarded, retry != nil && !*retry && next == Retry:
		next = Done
	case retry != nil && *retry:
		next = Retry
	}
	outcome = Outcome{Fault: fault, Exception: e, Counts: keeps && rewarded, Next: next}
	switch {
	case next == Stop:
		return outcome, stopsRun
	case keeps && next == Done:
		return outcome, harmless
	}
	return outcome, voidsReward
}

// KeepsReward reports whether a reward counts beside an exception with this fault.
func (f Fault) KeepsReward() bool { return f == NoFault || f == AgentFault || f == UnknownFault }

// Exceptions returns the classes that have this fault.
func (f Fault) Exceptions() []string { return slices.Clone(exceptionsByFault[f]) }

// next is for a try whose reward does not count.
func (f Fault) next() Next {
	switch f {
	case SandboxFault, ProviderFault, Cancelled, UnknownFault:
		return Retry
	case AccountFault, SetupFault:
		return Stop
	}
	return Done
}

// FaultOf classifies an exception by its exception_type, which is the exact class and never a parent.
func FaultOf(exceptionType string) Fault {
	for fault, types := range exceptionsByFault {
		if slices.Contains(types, exceptionType) {
			return fault
		}
	}
	return UnknownFault
}

// exceptionsByFault holds every class of Harbor's models/trial/error_policy.py. A line after a comment adds classes of
// LiteLLM that Harbor omits, and whose reward it would therefore count.
var exceptionsByFault = map[Fault][]string{
	AgentFault: {
		"AgentTimeoutError", "NonZeroAgentExitCodeError", "ContextWindowExceededError", "ContextLengthExceededError",
		"OutputTokenExceededError", "OutputLengthExceededError", "AgentSafetyRefusalError", "ContentPolicyViolationError",
	},
	VerifierFault: {"VerifierTimeoutError", "RewardFileNotFoundError", "RewardFileEmptyError", "VerifierOutputParseError"},
	RequestFault: {
		"BadRequestError", "UnprocessableEntityError", "UnsupportedParamsError", "UnsupportedModelParametersError",
		"APIResponseValidationError",
	},
	SandboxFault: {
		"EnvironmentStartTimeoutError", "SandboxBuildFailedError", "AgentSetupTimeoutError", "HealthcheckError",
		"SandboxLikelyOutOfMemoryError", "MemoryLimitExceededError", "SSHAccessError", "GKEExecStreamClosedError",
		"GKEPodNotFoundError", "RuntimeRequestError", "AddTestsDirError", "DownloadVerifierDirError",
	},
	ProviderFault: {
		"ApiError", "ApiRateLimitError", "ApiInternalServerError", "ApiOverloadedError", "ApiConnectionError",
		"ApiConnectionClosedError", "ApiResponseStalledError", "UnknownApiError", "NetworkConnectionError",
		"RateLimitError", "InternalServerError", "ServiceUnavailableError", "APIConnectionError", "APIError", "Timeout",
		// HTTP 502, and a stream that broke off.
		"BadGatewayError", "MidStreamFallbackError",
	},
	AccountFault: {
		"AgentAuthenticationError", "AuthenticationError", "PermissionDeniedError", "ApiUsageLimitError", "BudgetExceededError",
		"ModelNotFoundError", "ApiProviderResourceNotFoundError", "NotFoundError",
		// HTTP 402.
		"PaymentRequiredError",
	},
	SetupFault: {"MissingExtraError", "DspyImportError", "ServiceOperationsUnsupportedError", "VercelScopeError", "RegradeError"},
	Cancelled:  {"CancelledError"},
}

// PrimaryReward returns the name of the reward that stands for the trial: "reward", or a sole one under any name.
// It is empty if there are none, or several and none is "reward".
func (v *VerifierResult) PrimaryReward() string {
	if v == nil {
		return ""
	}
	for name := range v.Rewards {
		if name == DefaultReward || len(v.Rewards) == 1 {
			return name
		}
	}
	return ""
}

// hasReward wants the primary reward if there is one, and otherwise any.
func (v *VerifierResult) hasReward() bool {
	if primary := v.PrimaryReward(); primary != "" {
		return v.Rewards[primary].Valid
	}
	return v != nil && slices.ContainsFunc(slices.Collect(maps.Values(v.Rewards)), func(n Number) bool { return n.Valid })
}

// usage follows Harbor: a trial's own figures if it has any, else the sum of its steps'.
func (r *TrialResult) usage() Usage {
	usage := Usage{Time: Span{r.StartedAt, r.FinishedAt}.Duration()}
	parts := r.Steps
	if r.AgentResult != nil || len(parts) == 0 {
		parts = []StepResult{{Attempted: r.Attempted}}
	}
	for _, part := range parts {
		usage.AgentTime += part.AgentTime.Duration()
		if used := part.AgentResult; used != nil {
			usage.InputTokens.add(used.InputTokens)
			usage.CacheTokens.add(used.CacheTokens)
			usage.OutputTokens.add(used.OutputTokens)
			usage.CostUSD.add(used.CostUSD)
		}
	}
	return usage
}

// maxUsage is far above any real count or cost, and keeps every sum of them finite.
const maxUsage = 1e15

// add passes over a figure that is missing or absurd. An agent reports its own usage, and a negative cost would offset real ones.
func (n *Number) add(other Number) {
	if other.Valid && other.Value >= 0 && other.Value <= maxUsage {
		n.Value, n.Valid = n.Value+other.Value, true
	}
}
