package main

import (
	"fmt"
	"go/ast"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/layout"
)

// variables describes each one by who sets it. A name that ends in _ is a prefix.
var variables = []struct {
	title    string
	meanings map[string]string
}{
	{"Set by you", map[string]string{
		"HARBOR_HF_JOB_":       "The value of the Job's secret `NAME`. `HF_TOKEN` comes from `HARBOR_HF_JOB_TOKEN`.",
		"HFPIPE_STORE":         "The [store](../stores.md), if no flag names one.",
		"HFPIPE_CACHE":         "The folder of the [cache](../../guide/edit-loop.md), or `off`.",
		"HFPIPE_SSH_CONFIG":    "A file for `ssh` to read in place of `~/.ssh/config`.",
		"HFPIPE_RETRIES":       "How often a request is tried again.",
		"HFPIPE_RETRY_DELAY":   "The first pause between two tries, such as `1s`.",
		"HFPIPE_STALL_TIMEOUT": "How long a transfer may move no byte, such as `1m`.",
		"HFPIPE_SPOOL":         "Where a Job keeps finished tries until its output has them.",
		"HFPIPE_ROUTER_URL":    "A stand-in for the router of Inference Providers.",
		"HFPIPE_ENDPOINTS_URL": "A stand-in for the API of Inference Endpoints.",
		"HFPIPE_JUDGE_URL":     "A stand-in for the judge's address.",
	}},
	{"Set for a Job", map[string]string{
		"HFPIPE_INPUT":        "The folder of the input package.",
		"HFPIPE_SOURCE":       "The folder of the tasks' bundle.",
		"HFPIPE_AGENT_":       "The folder of an agent's bundle. `NAME` is its number.",
		"HFPIPE_OUTPUT":       "The folder for results.",
		"HFPIPE_ATTEMPT":      "The number of this attempt of the Job, from 1.",
		"HFPIPE_RETRY_FAILED": "1 if trials without a score get fresh tries.",
		"HFPIPE_TARGET":       "The kind of target.",
		"HFPIPE_CONTROLLER":   "What started the Job, for the evidence.",
		"HFPIPE_ENVIRONMENT":  "The kind of environment in which trials run.",
		"HFPIPE_HOME":         "The user's home, as the Job's `HOME` is empty.",
	}},
	{"Internal", map[string]string{
		"HFPIPE_RUN_FLAGS": "The parsed flags of `hf-run`.",
		"HFPIPE_HOST_HIDE": "The folders that the host environment hides.",
		"HFPIPE_SECRET_":   "A secret on its way to an SSH script.",
	}},
}

var ownVariable = regexp.MustCompile(`^(HFPIPE_\w+|HARBOR_HF_JOB_\w*)$`)

// variablesPage fails unless the variables above are exactly those that the code spells.
func variablesPage(root string) (string, error) {
	undescribed, err := spelledVariables(root)
	if err != nil {
		return "", err
	}
	text := "# Variables\n\n[Stores](../stores.md) and [Hugging Face](../../guide/hugging-face.md) list the `AWS_` and `HF_` variables that they read.\n"
	for _, group := range variables {
		text += "\n## " + group.title + "\n\n| Variable | Meaning |\n|---|---|\n"
		for _, name := range slices.Sorted(maps.Keys(group.meanings)) {
			if !undescribed[name] {
				return "", fmt.Errorf("%s is described, but not used", name)
			}
			shown := name
			if delete(undescribed, name); strings.HasSuffix(name, "_") {
				shown += "NAME"
			}
			text += "| `" + shown + "` | " + group.meanings[name] + " |\n"
		}
	}
	if len(undescribed) > 0 {
		return "", fmt.Errorf("describe %s in tools/reference/variables.go", slices.Sorted(maps.Keys(undescribed)))
	}
	return text + "\n## Passed on to Harbor\n\n`" + strings.Join(layout.HostVariables, "`, `") + "`.\n", nil
}

// spelledVariables returns the strings of the product that are the name of one of our variables.
func spelledVariables(root string) (map[string]bool, error) {
	files, err := productFiles(root)
	names := map[string]bool{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok {
				if name := stringOf(literal); ownVariable.MatchString(name) {
					names[name] = true
				}
			}
		}
	}
	return names, err
}
