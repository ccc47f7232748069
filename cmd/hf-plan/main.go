// Command hf-plan validates a run manifest, and plans its run from a source lock and task digests.
package main

import "github.com/hfpipe/hfpipe/internal/cli"

type command struct {
	Init     initCommand     `cmd:"" help:"Print the manifest that Harbor's own flags or job config ask for, or narrow one."`
	Validate validateCommand `cmd:"" help:"Report every error of a manifest, or its source type."`
	Source   sourceCommand   `cmd:"" help:"Print the source that a manifest asks for."`
	Tasks    tasksCommand    `cmd:"" help:"Print Harbor's digest of each task of a directory or bundle, and what is wrong with any."`
	Plan     planCommand     `cmd:"" default:"withargs" help:"Print the plan of a run. This is the default."`
	Pack     packCommand     `cmd:"" help:"Write a run's input package."`
	Check    checkCommand    `cmd:"" help:"Verify an input package and reproduce its run lock."`
	Job      jobCommand      `cmd:"" help:"Print a run's Job requests, one JSON line each."`
}

func main() {
	cli.Main(cli.Program{
		Name:    "hf-plan",
		Summary: "Plan a run: a pure function of its manifest, its source lock and its task digests.",
		Details: `The same three always give the same plan digest and run id, wherever the directory lies.
hf-plan uses no network and no store, and only pack writes anything outside its cache.`,
		Examples: []string{
			"# Make a manifest from the flags of harbor run",
			"hf-plan init -p tasks -a claude-code -m anthropic/claude-sonnet-4-6 > run.yaml",
			"# Check a manifest",
			"hf-plan validate run.yaml",
			"# Resolve a directory source and plan its run",
			"hf-plan source run.yaml | hf-bundle --request - -o bundle",
			"hf-verify bundle --emit lock > source.lock.json",
			"hf-plan run.yaml --source-lock source.lock.json --from bundle > plan.json",
			"# Pack the approved plan, and write its Job requests",
			"hf-plan pack run.yaml --source-lock source.lock.json --from bundle --approved plan.json -o input --requests jobs.jsonl",
			"# One value, for a script",
			"hf-plan source run.yaml --get type",
		},
		Command: &command{},
	})
}
