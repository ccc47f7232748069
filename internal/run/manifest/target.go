package manifest

import (
	"strings"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// HubTarget is the target that stands for Hugging Face Jobs.
const HubTarget = "hf"

// TargetKind returns local, hf or ssh.
func TargetKind(target string) (string, error) {
	switch {
	case target == "" || target == "local":
		return "local", nil
	case target == HubTarget:
		return HubTarget, nil
	case strings.HasPrefix(target, "ssh://"):
		return "ssh", nil
	}
	return "", fault.Usage("the target must be local, hf or ssh://HOST")
}

// Launchable reports what the manifest lacks for its Jobs to start. onHub says whether they are Hugging Face Jobs.
func (m *Manifest) Launchable(onHub bool) error {
	var faults fault.List
	for _, block := range []string{"artifacts", "remote"} {
		if onHub && !m.at(block).Given() {
			m.at(block).RecordIn(&faults, "missing_field", "is required to run on Hugging Face Jobs").
				WithHint("add it, or choose another target")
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
