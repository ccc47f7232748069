package runstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// MaxRequestBytes bounds the requests of one run, together.
const MaxRequestBytes = 256 << 20

// maxAttempts is the most that a manifest may allow.
const maxAttempts = 10

// ParseRequests reads the output of `hf-plan job`: JSON objects, however they are spaced.
func ParseRequests(data []byte) ([]plan.Job, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var requests []plan.Job
	for {
		var request plan.Job
		err := decoder.Decode(&request)
		if errors.Is(err, io.EOF) {
			return requests, checkRequests(requests)
		}
		if err != nil {
			return nil, badRequest("value %d is not a Job request: %w", len(requests)+1, err)
		}
		requests = append(requests, request)
	}
}

func badRequest(format string, args ...any) *fault.Error {
	return fault.Reject("request_invalid", format, args...).WithHint("hf-plan job writes the requests of a run; look at its messages")
}

func checkRequests(requests []plan.Job) error {
	if len(requests) == 0 {
		return badRequest("there is no Job request")
	}
	first, names := requests[0], map[string]bool{}
	for _, request := range requests {
		if err := request.Validate(); err != nil {
			return err
		}
		switch {
		case !canonical.IsDigest(request.InputDigest):
			return badRequest("the Job %q lacks an input digest", request.Name)
		case request.Policy.MaxAttempts < 1 || request.Policy.MaxAttempts > maxAttempts:
			return badRequest("max_attempts of the Job %q must be from 1 to %d", request.Name, maxAttempts)
		case request.RunID != first.RunID || request.PlanDigest != first.PlanDigest || request.InputDigest != first.InputDigest:
			return badRequest("the requests belong to more than one run")
		case names[request.Name]:
			return badRequest("the Job %q is requested twice", request.Name)
		}
		names[request.Name] = true
	}
	return nil
}

// Draft is a run as it is submitted, unchecked.
type Draft struct {
	Target   string
	Options  json.RawMessage // the target's; nil leaves those of an existing run
	Requests []plan.Job
	Input    plan.Package // nil if the store has it already
	Mirror   string
	Env      []string // NAME=VALUE
	// MaxInFlight is the record's; 0 leaves that of an existing run.
	MaxInFlight int
}

// Entrypoint is the command of a request that nobody has edited. Only it promises a heartbeat and a completion marker.
const Entrypoint = "hf-job"

// Verified is a [Draft] whose requests are those of its input package.
type Verified struct {
	Record Record // of a new run
	Input  plan.Package
	Plan   *plan.Run
}

// Verify checks the input package, and the requests against it.
func (d Draft) Verify(ctx context.Context, store objects.Store) (v Verified, err error) {
	if err := checkRequests(d.Requests); err != nil {
		return v, err
	}
	first := d.Requests[0]
	if v.Input = d.Input; v.Input == nil {
		if v.Input, err = ReadInput(ctx, store, first); errors.Is(err, objects.ErrNotFound) {
			err = fault.Usage("the store does not have the run's input package").WithHint("give --input DIR, which hf-plan pack -o DIR writes")
		}
		if err != nil {
			return v, err
		}
	}
	if v.Plan, err = plan.Check(v.Input, first.InputDigest); err != nil {
		return v, err
	}
	planned, err := v.Plan.Jobs(d.Target)
	if err != nil {
		return v, err
	}
	if err := checkPlanned(d.Requests, planned); err != nil {
		return v, err
	}
	v.Record = Record{
		SchemaVersion: recordSchema, RunID: first.RunID, PlanDigest: first.PlanDigest, Target: d.Target, Mirror: d.Mirror, MaxInFlight: d.MaxInFlight,
	}
	if d.Options != nil {
		if v.Record.Options, err = canonical.Marshal(d.Options); err != nil {
			return v, err
		}
	}
	v.Record.Requests, err = complete(d.Requests, d.Target, d.Mirror, d.Env)
	return v, err
}

// Rehearse returns as much of a run as a check of the target's machine needs. It takes the requests from the input
// package, and without one has no requests and no plan.
func (d Draft) Rehearse() (v Verified, err error) {
	v = Verified{Record: Record{Target: d.Target, Options: d.Options}, Input: d.Input}
	if d.Input == nil {
		if len(d.Env) > 0 {
			return v, fault.Usage("--env needs a run to give the variable to")
		}
		return v, nil
	}
	if v.Plan, err = plan.Check(d.Input, ""); err != nil {
		return v, err
	}
	planned, err := v.Plan.Jobs(d.Target)
	if err != nil {
		return v, err
	}
	v.Record.RunID, v.Record.PlanDigest = v.Plan.Lock.RunID, v.Plan.Lock.PlanDigest
	v.Record.Requests, err = complete(planned, d.Target, d.Mirror, d.Env)
	return v, err
}

// Unplanned names what the record would run, or give to a Job, that does not follow from run, which is its plan.
func (r Record) Unplanned(run *plan.Run) (fields []string, _ error) {
	planned, err := run.Jobs(r.Target)
	if err == nil {
		planned, err = complete(planned, r.Target, r.Mirror, nil)
	}
	if err != nil {
		return nil, err
	}
	if len(planned) != len(r.Requests) {
		return []string{"number of Jobs"}, nil
	}
	for i, want := range planned {
		fields = append(fields, differingFields(want, r.Requests[i])...)
	}
	if r.Options != nil {
		fields = append(fields, "options")
	}
	// What a Job reads of a Git source is verified, but on the Hub it also installs Harbor from the mirror.
	if r.Mirror != "" && (anongit.CheckMirror(r.Mirror) != nil || planned[0].HarborRevision != "" && r.Target == string(targetkind.Hub)) {
		fields = append(fields, "mirror")
	}
	slices.Sort(fields)
	return slices.Compact(fields), nil
}

// checkPlanned demands one request for each planned Job, so that a stream that was cut between two lines starts nothing.
// What a Job runs may have been edited; how it is found and what it is given may not.
func checkPlanned(requests, planned []plan.Job) error {
	if len(requests) != len(planned) {
		return badRequest("the run has %d Jobs, and there are %d requests", len(planned), len(requests))
	}
	for i, want := range planned {
		for _, field := range differingFields(want, requests[i]) {
			if !slices.Contains([]string{"command", "environment", "secret_names", "timeout_seconds", "image", "flavor"}, field) {
				return badRequest("the %s of request %d is not what the input package plans for this target", field, i+1).
					WithHint("give hf-plan job and hf-launch the same input package and the same --target")
			}
		}
		if requests[i].Environment["HFPIPE_TARGET"] != want.Environment["HFPIPE_TARGET"] {
			return badRequest("the requests were written for another target").WithHint("give hf-plan job and hf-launch the same --target")
		}
	}
	return nil
}

// ReachesJob reports whether hf-job or Harbor reads a variable of --env.
func ReachesJob(name string) bool {
	return slices.Contains(layout.HostVariables, name) || slices.Contains(layout.JobVariables, name)
}

// complete returns the requests with what only a launch knows: the mirror, and the operator's plain variables.
func complete(requests []plan.Job, target, mirror string, variables []string) ([]plan.Job, error) {
	kind, err := targetkind.Of(target)
	if err != nil {
		return nil, err
	}
	controller := string(kind)
	if kind == targetkind.Hub {
		controller = "hf-job"
	}
	added := map[string]string{"HFPIPE_CONTROLLER": controller}
	for _, pair := range variables {
		name, value, ok := strings.Cut(pair, "=")
		_, taken := requests[0].Environment[name]
		switch {
		case !ok || !shell.IsName(name):
			return nil, fault.Usage("--env takes NAME=VALUE") // not echoed: it may be a secret, pasted by mistake
		case taken || slices.Contains([]string{"HFPIPE_CONTROLLER", "JOB_ID", "TMPDIR"}, name):
			return nil, fault.Usage("--env cannot set %s, which hfpipe sets", name)
		case len(secretscan.FromEnviron([]string{pair}, nil)) > 0:
			return nil, fault.Usage("--env %s looks like a secret, and --env values are stored in the clear", name).
				WithHint("list it under `secrets:` in the manifest, export it, and add --secret %s", name)
		case requests[0].Command[0] == Entrypoint && !ReachesJob(name):
			return nil, fault.Usage("--env %s would reach neither Harbor nor a task", name).
				WithHint("what can change a reward belongs to the plan: put `env: {%s: VALUE}` in the manifest's execution block", name)
		}
		added[name] = value
	}
	completed := make([]plan.Job, len(requests))
	for i, request := range requests {
		environment := maps.Clone(added)
		maps.Copy(environment, request.Environment)
		request.Environment = environment
		if mirror != "" {
			request.Command = append(slices.Clip(request.Command), "--mirror", mirror)
		}
		completed[i] = request
	}
	return completed, checkRequests(completed)
}
