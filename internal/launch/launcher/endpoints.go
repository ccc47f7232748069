package launcher

import (
	"context"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// warnOfEndpoints says, once a run has ended, that its Inference Endpoints are still billed.
func (h *Handle) warnOfEndpoints(ctx context.Context) {
	// Only a Job with a wave can be an endpoint's, and planning a large run again takes a moment.
	if first := h.run.Requests[0]; first.LoadOnly || first.Wave == "" {
		return
	}
	run, err := h.plan(ctx)
	if err != nil || run.Lock.Mode != plan.Endpoint {
		return // the warning is no reason to fail a wait
	}
	work, _ := run.Work("")
	var names []string
	for _, assignment := range work {
		if deployment := assignment.Cell.Endpoint(); deployment != nil && deployment.Endpoint != nil {
			names = append(names, deployment.Endpoint.Namespace+"/"+deployment.Endpoint.Name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		h.Warn(fault.Reject("endpoint_billing", "the run has ended, but hfpipe does not stop the endpoint %s, which is billed while it runs", name).
			WithHint("pause it at https://endpoints.huggingface.co, unless it scales to zero"))
	}
}
