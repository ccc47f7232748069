#!/usr/bin/env bash
# What `make demo` runs: the example tasks on Harbor, from their plan to their rewards. It writes only to DIR.
set -euo pipefail
dir=${1:?usage: demo.sh DIR} examples=$(dirname "$0")
manifest=$dir/demo.yaml
export HFPIPE_STORE=$dir/store HARBOR_TELEMETRY=0 LITELLM_LOCAL_MODEL_COST_MAP=True

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

can_run() { echo "{\"environment\": \"$1\"}" | hf-harbor doctor - >/dev/null; }

mkdir -p "$dir"
cp -R "$examples/demo.yaml" "$examples/tasks" "$dir"
load_only='' expected=--min-reward=1
if can_run docker; then
	echo 'Docker answers, so each trial runs in a container.'
elif can_run host; then
	echo 'Docker is not available, so each trial runs in the host environment.'
	printf 'execution:\n  environment: host\n' >>"$manifest"
else
	load_only=--load-only expected=''
fi

show hf-run plan "$manifest" ${load_only:+"$load_only"}
show hf-run submit "$manifest" ${load_only:+"$load_only"}
show hf-run wait latest ${expected:+"$expected"} || { show hf-run logs latest && exit 1; }
show hf-run fetch latest "$dir/results"

if [ -z "$load_only" ]; then
	show hf-evidence "$dir/results" --format table
	exit
fi
printf '\nThe tasks were loaded and checked, but no trial ran.\n'
if command -v harbor >/dev/null; then
	echo 'This machine has neither Docker nor the user namespaces of Linux. Install Docker with its compose plugin, and start it.'
else
	echo 'harbor is not installed: with uv, Python 3.12 or micromamba on PATH, make demo installs it.'
fi
[ -z "${CI-}" ]
