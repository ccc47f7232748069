package hub

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// JobSpec is the body of the request that creates a Job.
type JobSpec struct {
	DockerImage    string            `json:"dockerImage,omitempty"`
	SpaceID        string            `json:"spaceId,omitempty"`
	Command        []string          `json:"command"`
	Arguments      []string          `json:"arguments"`   // never nil
	Environment    map[string]string `json:"environment"` // never nil
	Secrets        map[string]string `json:"secrets,omitempty"`
	Flavor         string            `json:"flavor"`
	TimeoutSeconds int               `json:"timeoutSeconds"` // without it the Hub ends a Job after 30 minutes
	Labels         map[string]string `json:"labels,omitempty"`
	Volumes        []Volume          `json:"volumes,omitempty"`
}

var spaceImage = regexp.MustCompile(`^(?:https://)?(?:hf|huggingface)\.co/spaces/(.+)$`)

// SetImage names a Docker image, or the Space whose image the Job runs.
func (s *JobSpec) SetImage(image string) {
	if space := spaceImage.FindStringSubmatch(image); space != nil {
		s.SpaceID = space[1]
	} else {
		s.DockerImage = image
	}
}

var labelPattern = regexp.MustCompile(`^[\w-]{1,100}$`)

// ValidLabel reports whether text can be the key or the value of a label.
func ValidLabel(text string) bool { return labelPattern.MatchString(text) }

// Volume mounts a bucket, or a folder of one that must exist.
type Volume struct {
	Type      string `json:"type"` // "bucket"
	Source    string `json:"source"`
	Path      string `json:"path,omitempty"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly"`
}

// The stages on which callers branch. There are others, none of them final.
const (
	StageRunning   = "RUNNING"
	StageCompleted = "COMPLETED"
	StageError     = "ERROR"
	StageCanceled  = "CANCELED"
	StageDeleted   = "DELETED"
)

// Job is a Job as the Hub reports it. Its secrets are not decoded.
type Job struct {
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"createdAt"`
	StartedAt time.Time `json:"startedAt"`
	// FinishedAt is zero until the Job has ended, and may stay so.
	FinishedAt time.Time `json:"finishedAt"`
	// Observed is the Hub's own clock when it listed the Job, to the second; zero if it did not say, and from Inspect.
	Observed time.Time         `json:"-"`
	Labels   map[string]string `json:"labels"`
	Status   struct {
		Stage   string `json:"stage"`
		Message string `json:"message"`
	} `json:"status"`
}

func (j *Job) complete() bool { return j.ID != "" }

func (j *Job) observedAt(t time.Time) { j.Observed = t }

// Ended reports whether the Job's stage is final. CANCELLED and STOPPED are other names for a cancelled Job.
func (j *Job) Ended() bool {
	return slices.Contains([]string{StageCompleted, StageError, StageCanceled, StageDeleted, "CANCELLED", "STOPPED"}, j.Status.Stage)
}

// Jobs are the Jobs that one namespace pays for.
type Jobs struct {
	client    *Client
	namespace string
}

// Jobs returns those of a user or an organization.
func (c *Client) Jobs(namespace string) (*Jobs, error) {
	if !ValidName(namespace) {
		return nil, fault.Reject("namespace_invalid", "%.100q is no namespace on the Hub", namespace).WithHint("name a user or an organization")
	}
	return &Jobs{client: c, namespace: namespace}, nil
}

func (j *Jobs) route() string { return "/api/jobs/" + j.namespace }

func (j *Jobs) routeOf(id string) string { return j.route() + "/" + escape(id) }

// Page returns where a person can look at a Job.
func (j *Jobs) Page(id string) string {
	return j.client.config.Endpoint + "/jobs/" + j.namespace + "/" + escape(id)
}

// Create sends the request once: the Hub has no idempotency key, and bills every Job.
// After a [retry.Transient] error other than a 429, the Job may exist.
func (j *Jobs) Create(ctx context.Context, spec JobSpec) (Job, error) {
	var job Job
	ctx = retry.WithSecrets(ctx, slices.Collect(maps.Values(spec.Secrets)))
	err := j.client.attempt(ctx, http.MethodPost, j.route(), spec, &job)
	return job, err
}

// List returns the Jobs that have a label, in any stage.
func (j *Jobs) List(ctx context.Context, key, value string) ([]Job, error) {
	jobs, err := allPages[Job](ctx, j.client, j.route()+"?"+url.Values{"label": {key + "=" + value}}.Encode())
	// A Job that is created meanwhile shifts the pages, and would make another one its own twin.
	seen := map[string]bool{}
	return slices.DeleteFunc(jobs, func(job Job) bool {
		twice := seen[job.ID]
		seen[job.ID] = true
		return twice || job.Labels[key] != value
	}), err
}

// Inspect returns one Job, or fails with [ErrNotFound].
func (j *Jobs) Inspect(ctx context.Context, id string) (Job, error) {
	var job Job
	err := j.client.call(ctx, http.MethodGet, j.routeOf(id), nil, &job)
	return job, err
}

// Cancel asks the Hub to end a Job. One that has ended is no error.
func (j *Jobs) Cancel(ctx context.Context, id string) error {
	err := j.client.call(ctx, http.MethodPost, j.routeOf(id)+"/cancel", nil, nil)
	if statusOf(err) != 0 {
		if job, inspectErr := j.Inspect(ctx, id); errors.Is(inspectErr, ErrNotFound) || inspectErr == nil && job.Ended() {
			return nil
		}
	}
	return err
}

// Flavor is a kind of machine, with its price for each started unit of time.
type Flavor struct {
	Name             string `json:"name"`
	UnitCostMicroUSD *int64 `json:"unitCostMicroUSD"`
	UnitLabel        string `json:"unitLabel"`
}

// Flavor returns the Hub's current entry for a flavor.
func (c *Client) Flavor(ctx context.Context, name string) (Flavor, error) {
	var flavors []Flavor
	if err := c.call(ctx, http.MethodGet, "/api/jobs/hardware", nil, &flavors); err != nil {
		return Flavor{}, err
	}
	var names []string
	for _, flavor := range flavors {
		if flavor.Name == name {
			return flavor, nil
		}
		names = append(names, fault.Quote(flavor.Name))
	}
	return Flavor{}, fault.Reject("flavor_unknown", "the Hub has no flavor %q", name).
		WithHint("set remote.job.flavor to one of %s", strings.Join(names, ", "))
}

// MicroUSD returns what the flavor costs for so many seconds, in millionths of a dollar.
func (f Flavor) MicroUSD(seconds int) (int64, error) {
	unit := map[string]int{"second": 1, "minute": 60, "hour": 3600}[f.UnitLabel]
	if unit == 0 || f.UnitCostMicroUSD == nil || *f.UnitCostMicroUSD < 0 {
		return 0, fault.Env("hub_answer", "the Hub gives no price for the flavor %q, or one per %.40q", f.Name, f.UnitLabel)
	}
	return int64((seconds+unit-1)/unit) * *f.UnitCostMicroUSD, nil
}
