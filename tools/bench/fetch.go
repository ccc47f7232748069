package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
)

func init() { topics["fetch"] = benchFetch }

const (
	fetchBucket   = "acme/eval-runs"
	fetchAttempts = 20
	fetchManifest = `api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: fetch}
benchmark: {source: {type: directory, path: tasks}}
matrix: {agents: [oracle]}
execution: {attempts: %d, harbor_version: ` + harbortest.Oldest + `}
artifacts: {bucket: ` + fetchBucket + `}
remote: {job: {namespace: acme}}
`
)

// fetchCost is what a run of so many trials left on the Hub, and what it took to fetch.
type fetchCost struct {
	files   int
	traffic hubtest.Counts
	time    timing
	resent  float64 // after a cut at 80%, as a share of the whole
}

// benchFetch has a real Job write its trials to the Hub double, and fetches them.
func benchFetch(b *bench) error {
	double, err := newDouble(control.Settings{})
	if err != nil {
		return err
	}
	defer os.RemoveAll(double.Dir)
	few, err := b.runAndFetch(double, 3_500)
	if err != nil {
		return err
	}
	many, err := b.runAndFetch(double, 35_000)
	if err != nil {
		return err
	}
	perFile := func(c fetchCost) float64 { return float64(c.traffic.Hub()) / float64(c.files) }
	growth := many.time.over(few.time)
	b.row("\t3,500 trials\t35,000 trials\tgoal")
	b.row("files in the output\t%d\t%d\t%s", few.files, many.files, verdict(float64(many.files), 2000))
	b.row("requests of fetch to the Hub\t%d\t%d\t", few.traffic.Hub(), many.traffic.Hub())
	b.row("  for each file\t%.2f\t%.2f\t%s", perFile(few), perFile(many), verdict(perFile(many), 1.1))
	b.row("requests to its CDN, which has no quota\t%d\t%d\t", few.traffic.CDN, many.traffic.CDN)
	b.row("MB downloaded\t%.1f\t%.1f\t", float64(few.traffic.Sent)/1e6, float64(many.traffic.Sent)/1e6)
	b.row("wall s\t%.2f\t%.2f\t%.1f × %s", few.time.wall.Seconds(), many.time.wall.Seconds(), growth, verdict(growth, 12))
	b.row("CPU s\t%.2f\t%.2f\t", few.time.cpu.Seconds(), many.time.cpu.Seconds())
	b.row("sent again after a cut at 80%%\t%.2f\t%.2f\t%s", few.resent, many.resent, verdict(many.resent, maxResent))
	return nil
}

func (b *bench) runAndFetch(double *harbortest.Double, trials int) (cost fetchCost, _ error) {
	server := hubtest.New()
	defer server.Close()
	server.Image = []string{"PATH=" + double.Path("/usr/local/bin:/usr/bin:/bin")}
	env := append(server.Env(), "HARBOR_HF_JOB_TOKEN=hf_token_of_the_job", "XDG_DATA_HOME="+b.work, "HFPIPE_STORE="+hub.BucketScheme+benchBucket,
		fmt.Sprint("TRIALS=", trials))
	manifest := fmt.Appendf(nil, fetchManifest, fetchAttempts)
	if err := errors.Join(b.writeTasks("tasks", trials/fetchAttempts), writeFile(filepath.Join(b.work, "run.yaml"), manifest, 0o644)); err != nil {
		return cost, err
	}
	if _, err := b.shell(`hf-run submit run.yaml --run-id "run-$TRIALS"`, env...); err != nil {
		return cost, err
	}
	server.WaitJobs()
	cost.files = len(server.Keys(fetchBucket))

	const fetch = `hf-run fetch "run-$TRIALS" results`
	const checkAndClear = `[ "$(find results -name reward.txt | wc -l)" -eq "$TRIALS" ]; rm -r results`
	for run := range b.runs {
		server.Count()
		t, err := b.shell(fetch, env...)
		if cost.traffic = server.Count(); run == 0 || t.wall < cost.time.wall {
			cost.time = t
		}
		if err == nil {
			_, err = b.shell(checkAndClear, env...)
		}
		if err != nil {
			return cost, err
		}
	}
	var sent int64
	resent, err := b.resentAfterCut(fetch, cost.traffic.Sent, func() int64 { sent += server.Count().Sent; return sent }, env...)
	if cost.resent = resent; err == nil {
		_, err = b.shell(checkAndClear, env...)
	}
	return cost, err
}
