// Package inference gives an agent the way to its model: an address, and either the key or, if the agent can reach
// loopback, a capability for the broker.
package inference

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Upstreams finds where models are served. It is safe for concurrent use.
type Upstreams struct {
	Getenv func(string) string
	Retry  retry.Policy
	Warn   func(*fault.Error)
	Budget *budget.Budget // shared by every lease

	endpoints sync.Map // base URLs, by NAMESPACE/NAME
}

// Address returns the base URL of a model, or "" if there is none to tell the agent.
// It looks an endpoint up once, and waits while that is starting.
func (u *Upstreams) Address(ctx context.Context, b manifest.Binding) (string, error) {
	switch {
	case b.Router:
		address, err := u.address("HFPIPE_ROUTER_URL", manifest.RouterURL)
		return withVersion(address), err
	case b.Endpoint == nil:
		return b.BaseURL, nil
	}
	name := b.Endpoint.Namespace + "/" + b.Endpoint.Name
	if known, ok := u.endpoints.Load(name); ok {
		return known.(string), nil
	}
	address, err := u.endpointURL(ctx, b.Endpoint, name)
	if err == nil {
		u.endpoints.Store(name, address)
	}
	return address, err
}

func withVersion(address string) string {
	return strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1") + "/v1"
}

func (u *Upstreams) address(variable, fallback string) (string, error) {
	address := cmp.Or(u.Getenv(variable), fallback)
	if !isPlainURL(address) {
		return "", fault.Usage("%s is not an http or https URL without user, query and fragment", variable)
	}
	return strings.TrimRight(address, "/"), nil
}

func isPlainURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Hostname() != "" && parsed.User == nil && !strings.ContainsAny(address, "?#")
}
