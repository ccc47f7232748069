package hftarget

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/toolkit"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const (
	toolkitMount = "/hfpipe-toolkit"
	// defaultImage has bash, tar, git and the Python that Harbor needs.
	defaultImage = "python:3.12"
	// nameLabel is what the Hub's pages call a Job.
	nameLabel = "name"
)

//go:embed with-harbor.sh
var withHarbor string

func checkRequest(request plan.Job) error {
	if request.Flavor == "" || request.TimeoutSeconds <= 0 || request.Labels[runLabel] == "" {
		return fault.Reject("request_invalid", "the Job %s lacks its flavor, timeout or run label", request.Name).
			WithHint("give the manifest a remote.job block, and plan with --target hf")
	}
	for _, key := range slices.Sorted(maps.Keys(request.Labels)) {
		if value := request.Labels[key]; !hub.ValidLabel(key) || !hub.ValidLabel(value) {
			return fault.Reject("request_invalid", "the Hub takes no label %q=%q", key, value).
				WithHint("a label has at most 100 letters, digits, '-' and '_'")
		}
	}
	return nil
}

// spec returns the body that creates the Job. A secret without a value in secrets is there with an empty one.
func (t *Target) spec(request plan.Job, secrets launch.Secrets) hub.JobSpec {
	spec := hub.JobSpec{
		Command:   toolkit.Bootstrap(toolkitMount+"/"+toolkit.FileName, t.run.Toolkit, t.command(request)),
		Arguments: []string{}, Environment: map[string]string{}, Secrets: map[string]string{},
		Flavor: request.Flavor, TimeoutSeconds: request.TimeoutSeconds,
		Labels: map[string]string{nameLabel: request.Labels[runLabel]},
	}
	spec.SetImage(cmp.Or(request.Image, defaultImage))
	maps.Copy(spec.Environment, request.Environment)
	maps.Copy(spec.Labels, request.Labels)
	for _, name := range request.SecretNames {
		spec.Secrets[name] = secrets[name]
	}
	for _, volume := range request.Volumes {
		source := t.outputID
		if volume.ReadOnly {
			source = t.storeID
		}
		spec.Volumes = append(spec.Volumes, hub.Volume{Type: "bucket", Source: source, Path: volume.Prefix, MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
	}
	spec.Volumes = append(spec.Volumes, hub.Volume{Type: "bucket", Source: t.storeID, Path: toolkit.Folder(t.run.Toolkit), MountPath: toolkitMount, ReadOnly: true})
	return spec
}

// command is the request's, behind the step that gets an image without Harbor what it needs:
// the pinned commit of Harbor, or uv, with which hf-harbor installs the pinned release.
func (t *Target) command(request plan.Job) []string {
	program, requirement := "uv", "uv"
	switch {
	case request.LoadOnly, request.HarborRevision == "" && request.HarborVersion == "":
		return request.Command
	case request.HarborRevision != "":
		origin := strings.TrimRight(cmp.Or(t.run.Mirror, "https://github.com"), "/")
		program, requirement = "harbor", "harbor[hf-sandbox] @ git+"+origin+"/"+request.HarborRepository+".git@"+request.HarborRevision
	}
	step := []string{"bash", "-c", script(withHarbor), "hfpipe-with-harbor", requirement, strings.Join(request.SecretNames, " "), program}
	return append(step, request.Command...)
}

// script drops comments and indentation, which would only clutter the Job's page.
func script(text string) string {
	var kept []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, "\n")
}

// Preview implements [launch.Target]. The cost is that of every Job running to its timeout, at today's price.
func (t *Target) Preview(ctx context.Context, requests []plan.Job) (launch.Preview, error) {
	var preview launch.Preview
	var flavor hub.Flavor
	var microUSD int64
	for _, request := range requests {
		spec := t.spec(request, nil)
		body, err := canonical.Marshal(spec)
		if err == nil && flavor.Name != request.Flavor {
			flavor, err = t.client.Flavor(ctx, request.Flavor)
		}
		if err != nil {
			return launch.Preview{}, err
		}
		cost, err := flavor.MicroUSD(request.TimeoutSeconds)
		if err != nil {
			return launch.Preview{}, err
		}
		microUSD += cost
		job := launch.JobPreview{Request: body}
		for _, volume := range spec.Volumes {
			source := strings.TrimSuffix(hub.BucketScheme+volume.Source+"/"+volume.Path, "/")
			job.Mounts = append(job.Mounts, launch.Mount{Source: source, MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
		}
		preview.Jobs = append(preview.Jobs, job)
	}
	preview.MaxCostUSD = decimal.New(microUSD, -6).String()
	return preview, nil
}
