package inference

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	defaultEndpoints = "https://api.endpoints.huggingface.cloud"
	maxAnswerBytes   = 1 << 20
	// maxStartup is how long an endpoint may take to get a GPU and load its model.
	maxStartup = 30 * time.Minute
)

// startingStates end by themselves.
var startingStates = []string{"pending", "initializing", "updating"}

type endpointStatus struct {
	State string `json:"state"`
	URL   string `json:"url"`
}

func (u *Upstreams) endpointURL(ctx context.Context, endpoint *manifest.Endpoint, name string) (string, error) {
	api, err := u.address("HFPIPE_ENDPOINTS_URL", defaultEndpoints)
	if err != nil {
		return "", err
	}
	address := api + "/v2/endpoint/" + url.PathEscape(endpoint.Namespace) + "/" + url.PathEscape(endpoint.Name)
	var status endpointStatus
	err = u.awaitStartup(ctx, "endpoint "+name, func() (bool, error) {
		err := u.Retry.Reporting(u.Warn).Do(ctx, func() (err error) {
			status, err = u.askEndpoint(ctx, address, name)
			return err
		})
		return !slices.Contains(startingStates, status.State), err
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
	request.Header.Set("Authorization", "Bearer "+u.Getenv(manifest.HubToken))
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

// wake returns once an endpoint answers. One that is scaled to zero starts at the first request, and refuses them all for minutes.
func (u *Upstreams) wake(ctx context.Context, address, key string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"/models", nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	return u.awaitStartup(ctx, "the endpoint at "+request.URL.Host, func() (bool, error) {
		limited, cancel := context.WithTimeout(ctx, u.Retry.Stall)
		defer cancel()
		response, err := http.DefaultTransport.RoundTrip(request.WithContext(limited))
		if err != nil { // any other fault is the trials' to meet, and to be tried again for
			return limited.Err() == nil, ctx.Err()
		}
		response.Body.Close()
		return !broker.IsWaking(response.StatusCode), nil
	})
}

func (u *Upstreams) awaitStartup(ctx context.Context, what string, ready func() (bool, error)) error {
	deadline := time.Now().Add(maxStartup)
	for first := true; time.Now().Before(deadline); first = false {
		if done, err := ready(); done || err != nil {
			return err
		}
		if first {
			u.Warn(fault.Env("endpoint_starting", "%s is starting; waiting up to %v for it", what, maxStartup))
		}
		if err := retry.Sleep(ctx, 5*u.Retry.Delay); err != nil {
			return err
		}
	}
	return fault.Env("endpoint_not_running", "%s has not started in %v", what, maxStartup).WithHint("look at its logs, and retry the run")
}
