// Package checkup holds the input and the output of `hf-harbor doctor`, which says whether a machine can run a Job.
package checkup

import (
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Request is what a run asks of a machine. The zero value asks whether the machine can run trials at all.
type Request struct {
	// HarborVersion is the pinned release, if any.
	HarborVersion catalog.Release `json:"harbor_version,omitempty"`
	// Environment is the type of Harbor's environment.
	Environment string `json:"environment,omitempty"`
	// Custom says that the environment is a class of the user's, of which nothing is known.
	Custom bool `json:"custom,omitempty"`
	// Tasks holds, by supported release, the planned tasks that it would skip, digest differently or fail to start.
	Tasks map[catalog.Release][]Finding `json:"tasks,omitempty"`
}

// Report is what the machine has, and what stands in the way.
type Report struct {
	// Ready says that there are no problems.
	Ready bool `json:"ready"`
	// HarborVersion is the release that a Job would use.
	HarborVersion catalog.Release `json:"harbor_version,omitempty"`
	// Environment is the one that was checked. If the request names none, it is the first of docker and host that works.
	Environment string `json:"environment,omitempty"`
	// Engine is the container engine with its version.
	Engine   string    `json:"engine,omitempty"`
	Problems []Finding `json:"problems"`
	Warnings []Finding `json:"warnings"`
}

// Finding is one thing that is wrong, with its fix.
type Finding struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// Fault returns the finding as an error that rejects the run.
func (f Finding) Fault() *fault.Error {
	return fault.Reject(f.Code, "%s", f.Message).WithHint("%s", f.Hint)
}
