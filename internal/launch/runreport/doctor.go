package runreport

import (
	"cmp"

	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Doctor says whether a target's machine can run a Job.
type Doctor struct {
	Target string `json:"target"`
	checkup.Report
	Secrets []SecretUse `json:"secrets"`
}

// Err lists the problems, each with its fix.
func (d Doctor) Err() error {
	var faults fault.List
	for _, problem := range d.Problems {
		faults.Add(problem.Fault())
	}
	return faults.Err()
}

// Text is the report for a person. The problems follow as the command's error.
func (d Doctor) Text() string {
	var p page
	verdict := "ready"
	if !d.Ready {
		verdict = "not ready"
	}
	p.line("target", "%s: %s", d.Target, verdict)
	p.line("harbor", "%s", cmp.Or(string(d.HarborVersion), "none"))
	p.line("environment", "%s", cmp.Or(d.Environment, "none"))
	if d.Engine != "" {
		p.line("engine", "%s", d.Engine)
	}
	p.secrets(d.Secrets)
	for _, warning := range d.Warnings {
		p.line("warning", "%s", warning.Message)
		if warning.Hint != "" {
			p.line("", "%s", warning.Hint)
		}
	}
	return p.String()
}
