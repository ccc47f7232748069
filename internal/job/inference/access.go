package inference

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

// Access is how the agent of a cell reaches its model. The zero value is no access.
type Access struct {
	BaseURL, Key string
	Lease        *broker.Lease // if Key is a capability for it
}

// Grant gives a number of trials of one cell one lease, so that its limits hold for all of them together.
// The caller closes it.
func (u *Upstreams) Grant(ctx context.Context, cell manifest.Cell, environment string, trials int) (Access, error) {
	upstream, err := u.Find(ctx, cell)
	if upstream == "" || err != nil {
		return Access{}, err
	}
	key := u.Getenv(Secret(cell))
	if !cell.Brokered(environment) {
		return Access{BaseURL: upstream, Key: key}, nil
	}
	options, err := leaseOptions(cell)
	if err != nil {
		return Access{}, err
	}
	options.Upstream, options.Key, options.Trials = upstream, key, trials
	lease, err := broker.Start(ctx, options)
	if err != nil {
		return Access{}, err
	}
	return Access{BaseURL: lease.BaseURL(), Key: lease.Token(), Lease: lease}, nil
}

func leaseOptions(cell manifest.Cell) (broker.Options, error) {
	options := broker.Options{Model: servedModel(cell), TTL: broker.MaxTTL}
	if provider := cell.Provider(); provider != nil {
		options.MaxConcurrent = provider.Limits.MaxConcurrentRequests
		options.MaxAttempts = provider.Limits.MaxAttempts
		options.MinInterval = time.Duration(float64(provider.Limits.MinRequestIntervalSeconds) * float64(time.Second))
		options.Timeout = time.Duration(float64(provider.TimeoutSeconds) * float64(time.Second))
		parameters, err := json.Marshal(provider.Parameters)
		if err == nil {
			err = json.Unmarshal(parameters, &options.Parameters)
		}
		if err != nil {
			return options, err
		}
		options.ReasoningEffort, _ = provider.Parameters["reasoning_effort"].(string)
		delete(options.Parameters, "reasoning_effort")
	}
	if options.ReasoningEffort == "" { // the broker removes what the agent sends, so pin what the agent was told to send
		options.ReasoningEffort, _ = cell.Agent.Parameters["reasoning_effort"].(string)
	}
	return options, nil
}
