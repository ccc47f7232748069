package dsh

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
)

// FuzzJob puts the same bytes in each of the plugin's files. No bytes can be their own seal, so the job must be flawed.
// Real jobs are in test/evidence.
func FuzzJob(f *testing.F) {
	f.Add([]byte(`{"schema_version":3,"candidate":{"candidate_id":"a","version":"1","digest":"` + evidencetest.TaskDigest("a") + `"},
		"candidate_model_binding":{"model":"m"},"execution_environment":{"kind":"docker","image_identity":"x","image_identities":{"t":"i"}},
		"contract_id":"c","version":"1","metrics":[{"id":"a","direction":"maximize"}],"trial_name":"t","score":{"valid":true}}`))
	f.Add([]byte(`{"protocol":"evaluation-result/v2","criteria":[{"id":"a","status":"scored","score":NaN}],"aggregate":{"metric_id":"reward","value":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		files := fstest.MapFS{}
		for _, name := range append([]string{SealName, SummaryName, assessments + "/t.json"}, identityFiles...) {
			files[name] = &fstest.MapFile{Data: data}
		}
		job := Open(Files{files, func(name string) ([]byte, error) { return fs.ReadFile(files, name) }})
		job.Context(evidencetest.Spec("1", "a"))
		o := &evidence.Observation{Trial: "t"}
		if evaluation, err := ParseEvaluation(data); err == nil {
			evaluation.Score(o)
		}
		if job.Confirm(o); !slices.ContainsFunc(job.Flaws, func(f evidence.Flaw) bool { return f.Code == evidence.Changed }) {
			t.Errorf("the flaws are %v", job.Flaws)
		}
	})
}
