package inference

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

// placeholderKey is for a server that wants no key: clients refuse to start without one.
const placeholderKey = "no-key"

// Access is how the agent of a cell reaches its model. The zero value is no access.
type Access struct {
	BaseURL, Key string
	Lease        *broker.Lease // if Key is a capability for it
}

// Environ returns the variables from which the agent reads its key, and the address if it is not the provider's own.
func (a Access) Environ(b manifest.Binding) map[string]string {
	variables := map[string]string{}
	for _, name := range b.KeyVariables {
		variables[name] = a.Key
	}
	if a.Lease != nil || b.Redirected {
		for _, name := range b.URLVariables {
			variables[name] = a.BaseURL
		}
	}
	return variables
}

// Open waits until the model can answer. If the binding is brokered, it gives a number of trials one lease,
// so that the limits hold for all of them together. The lease outlives ctx, and the caller closes it.
func (u *Upstreams) Open(ctx context.Context, b manifest.Binding, trials int) (Access, error) {
	address, err := u.Address(ctx, b)
	if b.HarborModel == "" || err != nil {
		return Access{}, err
	}
	var key string
	if b.Secret != "" {
		key = u.Getenv(b.Secret)
	}
	if b.Endpoint != nil {
		if err := u.wake(ctx, address, key); err != nil {
			return Access{}, err
		}
	}
	if !b.Brokered {
		return Access{BaseURL: address, Key: cmp.Or(key, placeholderKey)}, nil
	}
	options, err := leaseOptions(b)
	if err != nil {
		return Access{}, err
	}
	options.Upstream, options.Key, options.Trials, options.Budget, options.Warn = address, key, trials, u.Budget, u.Warn
	anthropic := b.Protocol == manifest.AnthropicMessages
	if anthropic {
		options.Upstream = withVersion(address)
	}
	lease, err := broker.Start(context.WithoutCancel(ctx), options)
	if err != nil {
		return Access{}, err
	}
	if anthropic {
		return Access{BaseURL: lease.RootURL(), Key: lease.Token(), Lease: lease}, nil
	}
	return Access{BaseURL: lease.BaseURL(), Key: lease.Token(), Lease: lease}, nil
}

// leaseOptions changes no more of a request than the manifest asks for, so that a score is the one of plain Harbor.
func leaseOptions(b manifest.Binding) (broker.Options, error) {
	options := broker.Options{
		Model: b.Model, ModelOnly: true, BillTo: b.BillTo, TTL: broker.MaxTTL, MaxResponseBytes: b.MaxResponseBytes,
		MaxConcurrent: b.MaxConcurrent, MaxAttempts: b.MaxAttempts, MinInterval: b.MinInterval, Timeout: b.Timeout,
		PlainHTTP: strings.HasPrefix(b.BaseURL, "http:"), // the manifest names both the address and the key
	}
	if b.Endpoint != nil { // it may scale to zero again while an image builds
		options.WakeTime = maxStartup
	}
	if p := b.Prices; p != nil {
		const million = 1_000_000
		options.Prices = budget.Prices{
			Input: p.Cost(million, 0, 0).InexactFloat64(), Cached: p.Cost(million, million, 0).InexactFloat64(), Output: p.Cost(0, 0, million).InexactFloat64(),
		}
	}
	parameters, err := json.Marshal(b.Parameters)
	if err == nil {
		err = json.Unmarshal(parameters, &options.Parameters)
	}
	if effort, ok := b.Parameters["reasoning_effort"].(string); ok { // each API spells it in its own way
		options.ReasoningEffort, options.ModelOnly = effort, false
		delete(options.Parameters, "reasoning_effort")
	}
	return options, err
}
