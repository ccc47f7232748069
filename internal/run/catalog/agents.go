package catalog

import (
	"slices"
	"strings"
)

// agentsSince holds the names that each series added.
var agentsSince = map[int]string{
	oldest: `acp aider antigravity-cli antigravity-sdk claude-code cline-cli codex computer-1 copilot-cli cortex-code cursor-cli
		deerflow devin dspy-rlm eve fx gemini-cli goose grok-build hermes junie kimi-cli kimi-code langgraph mcode mimo
		mini-swe-agent nemo-agent nop openclaw opencode openhands openhands-sdk oracle pi qwen-coder rovodev-cli swe-agent
		terminus-2 trae-agent vibe`,
	23: "fx-dev muse-code strands",
	24: "code-puppy",
	25: "fabric",
	26: "opencode-v2",
}

// AgentNames returns the built-in agents of a release, sorted.
func AgentNames(r Release) (names []string) {
	for series, added := range agentsSince {
		if r.Nearest().Since(series) {
			names = append(names, strings.Fields(added)...)
		}
	}
	slices.Sort(names)
	return names
}

// AgentInSandbox reports whether a built-in agent is installed in the task's sandbox, and so calls its model from
// there. The others run in Harbor's own process.
func AgentInSandbox(name string) bool {
	return !slices.Contains([]string{"computer-1", "dspy-rlm", "nop", "oracle", "terminus-2"}, name)
}
