package manifest

import (
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
)

func TestCells(t *testing.T) {
	for edit, want := range map[string]string{
		"matrix.exclude": "h200/openclaw h200/terminus l40s/openclaw l40s/terminus",
		"matrix.include: [{agents: [terminus]}, {deployments: [l40s], models: [small]}]": "h200/terminus l40s/openclaw",
		"matrix.exclude.0.agents": "h200/openclaw h200/terminus",
	} {
		var got []string
		for _, cell := range parse(t, sample.Endpoint, edit).Matrix.Cells() {
			_, deployment, agent := cell.IDs()
			got = append(got, deployment+"/"+agent)
		}
		equal(t, edit, strings.Join(got, " "), want)
	}
}

func TestDerivedValues(t *testing.T) {
	for edit, want := range map[string]string{
		"matrix.deployments.0.routing":                                   "acme/small-model:fastest",
		"matrix.deployments.0.routing: {kind: policy, policy: cheapest}": "acme/small-model:cheapest",
		"matrix.deployments.0.routing.provider: other":                   "acme/small-model:other",
	} {
		equal(t, edit, parse(t, sample.Provider, edit).Matrix.Deployments[0].Provider.RoutedModel(), want)
	}
	for written, want := range map[string]string{"a/b": "a/b", "buckets/a/b": "a/b", "hf://buckets/a/b": "a/b", "buckets/b": "buckets/b"} {
		equal(t, written, (&Artifacts{Bucket: written}).BucketID(), want)
	}
	oracle, provider := parse(t, sample.Oracle), parse(t, sample.Provider, "execution.environment: daytona")
	equal(t, "label", oracle.Benchmark.Dataset, "oracle")
	equal(t, "environments", []string{oracle.Environment(false).Type, oracle.Environment(true).Type, provider.Environment(true).Type}, []string{Docker, Sandbox, "daytona"})
	equal(t, "concurrency", []int{oracle.Concurrency(oracle.Matrix.Cells()[0]), provider.Concurrency(provider.Matrix.Cells()[0])}, []int{1, 2})
}

func TestLaunchable(t *testing.T) {
	expect(t, parse(t, sample.Oracle).Launchable(false))
	expect(t, parse(t, sample.Oracle).Launchable(true), "artifacts is required", "remote is required")
	expect(t, parse(t, sample.Endpoint).Launchable(true))
	expect(t, parse(t, sample.Endpoint, "matrix.deployments.1.endpoint").Launchable(false), "matrix.deployments[1].endpoint is required")
}

func TestUnused(t *testing.T) {
	const carried = " artifacts.trial_evidence! publishing remote.worker"
	const spend = "d.limits.max_spend_usd! d.limits.estimated_wave_cost_usd!"
	for _, c := range []struct {
		m     *Manifest
		onHub bool
		want  string
	}{
		{parse(t, sample.Oracle), false, ""},
		{parse(t, sample.Provider), true, spend + " d.parameters d.limits.max_concurrent_requests!" + carried},
		{parse(t, sample.Provider, "execution.environment: {type: host, import_path: 'a:B'}", "remote.harbor.sandbox_flavor: x"), true, spend + carried + " remote.harbor.sandbox_flavor"},
		{parse(t, sample.Endpoint, "matrix.exclude.0.deployments: [h200]", "matrix.exclude.0.agents"), true, "d.hardware d.region d.engine" + carried},
		{
			parse(t, sample.Package, servingProfile), false,
			"d.hardware d.region d.engine execution.server_context_tokens! execution.max_output_tokens! execution.serving_profile" + carried +
				" artifacts.bucket remote.job.namespace remote.job.image remote.harbor.source",
		},
	} {
		var got []string
		for _, unused := range c.m.Unused(c.onHub) {
			got = append(got, strings.Replace(unused.Field, "matrix.deployments[0]", "d", 1)+map[bool]string{true: "!"}[unused.Limit])
		}
		equal(t, c.m.Metadata.Name, strings.Join(got, " "), c.want)
	}
}
