package inference

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	defaultRouter    = "https://router.huggingface.co"
	defaultEndpoints = "https://api.endpoints.huggingface.cloud"
	maxAnswerBytes   = 1 << 20
)

// Upstreams finds where models are served.
type Upstreams struct {
	Getenv func(string) string
	Retry  retry.Policy
	Warn   func(*fault.Error)

	found map[string]string // base URLs, by deployment id
}

// Find returns the base URL of the cell's model, or "" if it asks none. It looks an endpoint up once.
func (u *Upstreams) Find(ctx context.Context, cell manifest.Cell) (address string, err error) {
	switch {
	case !Asks(cell):
		return "", nil
	case cell.Provider() != nil:
		return u.routerURL()
	case u.found == nil:
		u.found = map[string]string{}
	}
	id := cell.Deployment.ID()
	if u.found[id] == "" {
		u.found[id], err = u.endpointURL(ctx, cell.Endpoint().Endpoint)
	}
	return u.found[id], err
}

func (u *Upstreams) routerURL() (string, error) {
	address, err := u.address("HFPIPE_ROUTER_URL", defaultRouter)
	return withVersion(address), err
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

type endpointStatus struct {
	State string `json:"state"`
	URL   string `json:"url"`
}

func (u *Upstreams) endpointURL(ctx context.Context, endpoint *manifest.Endpoint) (string, error) {
	api, err := u.address("HFPIPE_ENDPOINTS_URL", defaultEndpoints)
	if err != nil {
		return "", err
	}
	name := endpoint.Namespace + "/" + endpoint.Name
	policy := u.Retry
	policy.Notify = func(err error, wait time.Duration) {
		u.Warn(fault.Env("retry", "%w; asking again in %s", err, wait.Round(time.Millisecond)))
	}
	var status endpointStatus
	err = policy.Do(ctx, func() (err error) {
		status, err = u.askEndpoint(ctx, api+"/v2/endpoint/"+url.PathEscape(endpoint.Namespace)+"/"+url.PathEscape(endpoint.Name), name)
		return err
	})
	switch {
	case err != nil:
		return "", err
	case status.State != "running" && status.State != "scaledToZero":
		return "", fault.Env("endpoint_not_running", "endpoint %s is %q", name, status.State).
			WithHint("resume it, wait until it is running, and retry the run")
	case !isPlainURL(status.URL) || strings.HasPrefix(api, "https:") && !strings.HasPrefix(status.URL, "https:"):
		return "", fault.Env("endpoint_bad_url", "endpoint %s has no https address to send the token to", name)
	}
	return withVersion(status.URL), nil
}

func (u *Upstreams) askEndpoint(ctx context.Context, address, name string) (endpointStatus, error) {
	var answer struct {
		Status endpointStatus `json:"status"`
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return answer.Status, err
	}
	request.Header.Set("Authorization", "Bearer "+u.Getenv(HubToken))
	response, err := u.Retry.Transport(nil).RoundTrip(request) // no client, so the token follows no redirect
	if err != nil {
		return answer.Status, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden:
		return answer.Status, fault.Reject("endpoint_not_found", "cannot see endpoint %s: %s", name, retry.Describe(response)).
			WithHint("it must exist, and HARBOR_HF_JOB_TOKEN must be allowed to read and call it")
	default:
		return answer.Status, fault.Env("endpoint_lookup", "cannot look up endpoint %s: %s", name, retry.Describe(response))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err == nil && json.Unmarshal(body, &answer) != nil {
		err = fault.Env("endpoint_lookup", "the answer about endpoint %s is not the JSON of an endpoint", name)
	}
	return answer.Status, err
}
