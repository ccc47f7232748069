package manifest

import "github.com/hfpipe/hfpipe/pkg/fault"

// Launchable reports what the manifest lacks for its Jobs to start. onHub says whether they are Hugging Face Jobs.
func (m *Manifest) Launchable(onHub bool) error {
	var faults fault.List
	lines := map[string]string{
		"artifacts": "`artifacts: {bucket: NAMESPACE/NAME}`; with flags, --results-bucket",
		"remote":    "`remote: {job: {namespace: NAMESPACE}}`; with flags, --namespace",
	}
	for _, block := range []string{"artifacts", "remote"} {
		if onHub && !m.at(block).Given() {
			m.at(block).RecordIn(&faults, "missing_field", "is required to run on Hugging Face Jobs").WithHint("add %s", lines[block])
		}
	}
	reported := map[*Deployment]bool{}
	for _, cell := range m.Matrix.Cells() {
		if e := cell.Endpoint(); e != nil && e.Endpoint == nil && !reported[cell.Deployment] {
			reported[cell.Deployment] = true
			m.deploymentAt(cell.Deployment).Key("endpoint").RecordIn(&faults, "missing_field", "is required to launch: hfpipe creates no endpoint").
				WithHint("create the endpoint, then give its namespace, name and served_model_name")
		}
	}
	return faults.Err()
}
