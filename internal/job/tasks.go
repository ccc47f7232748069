package job

import (
	"context"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const replan = "the loaded source is not the planned one; plan and submit the run again"

func (j *job) checkSourceOptions() error {
	switch kind := j.Run.Lock.SourceLock.Source.Type; {
	case kind == source.Package && j.Source != "":
		return fault.Usage("the run's source is a package, which Harbor fetches itself").WithHint("leave --source out")
	case kind != source.Package && j.Source == "":
		return fault.Usage("the tasks of a %s source must be loaded first", kind).
			WithHint("give --source the directory that hf-extract or hf-gitpin --checkout made")
	case len(j.Run.Lock.Agents) > 0 && j.Agents == "":
		return fault.Usage("the code of the agent %s must be loaded first", j.Run.Lock.Agents[0].Agent).
			WithHint("extract its bundle into DIR/%s, and give --agents DIR", j.Run.Lock.Agents[0].Agent)
	}
	return nil
}

// checkTasks compares this Job's tasks with the run lock, and reads them as its release of Harbor will.
// A package has no tree here: only its results can be checked.
func (j *job) checkTasks(ctx context.Context) error {
	if j.Source == "" {
		return nil
	}
	locked, own := map[string]string{}, j.Run.TaskNames(j.Wave)
	for _, task := range j.Run.Lock.Tasks {
		if _, isOwn := slices.BinarySearch(own, task.Name); isOwn {
			locked[task.Name] = task.Digest
		}
	}
	dataset, err := j.scan(ctx, j.setup.Release, locked)
	if err != nil {
		return err
	}
	var faults fault.List
	unproven := maps.Clone(locked)
	if err := j.prove(ctx, dataset, unproven); err != nil {
		return err
	}
	images := map[string]string{}
	for _, task := range dataset.Tasks {
		j.tasks[task.Name], images[task.Name] = task, task.DockerImage
		if want := locked[task.Name]; unproven[task.Name] != "" {
			faults.Add(fault.Reject("task_digest_mismatch", "its digest is %s, and the run lock has %s", task.Digest, want).At(task.Name).WithHint(replan))
		} else if task.Digest != want {
			j.digests[task.Name] = task.Digest
		}
		delete(unproven, task.Name)
	}
	for _, skipped := range dataset.Skipped {
		if j.skipped[skipped.Name] = skipped.Reason; unproven[skipped.Name] != "" {
			faults.Add(fault.Reject("task_missing", "Harbor would skip this planned task: %s", skipped.Reason).At(skipped.Name).WithHint(replan))
		}
		delete(unproven, skipped.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unproven)) {
		faults.Add(fault.Reject("task_missing", "this planned task is not in the source").At(name).WithHint(replan))
	}
	if faults.Err() != nil {
		return faults.Err()
	}
	if len(own) == len(j.Run.Lock.Tasks) {
		j.images = images
	}
	j.Messages.Note("tasks_match", "all %d tasks have the digests of the run lock", len(own))
	if len(j.digests) > 0 {
		j.out.Warn(fault.Reject("harbor_differs", "Harbor %s takes other files of %d tasks than the release that the run was planned for", j.setup.Release, len(j.digests)).
			WithHint("the summary has the digests that they ran with; execution.harbor_version pins a release"))
	}
	return nil
}

func (j *job) scan(ctx context.Context, release catalog.Release, tasks map[string]string) (*harbor.Dataset, error) {
	return harbor.Scanner{Release: release, Want: func(name string) bool { return tasks[name] != "" }}.Dir(ctx, j.setup.Source)
}

// prove removes from unproven the tasks that have their locked digest. A run that pins no Harbor was planned by the rules
// of the default release, or of the oldest if the first hfpipe planned it.
func (j *job) prove(ctx context.Context, dataset *harbor.Dataset, unproven map[string]string) (err error) {
	for others := []catalog.Release{catalog.Default, catalog.Supported()[0]}; ; others = others[1:] {
		for _, task := range dataset.Tasks {
			if task.Digest == unproven[task.Name] {
				delete(unproven, task.Name)
			}
		}
		if len(unproven) == 0 || len(others) == 0 {
			return nil
		}
		if dataset, err = j.scan(ctx, others[0], unproven); err != nil {
			return err
		}
	}
}

// excludeUnstartable gives no score to the trials of a task that Harbor would skip, or for which it would end its whole job.
func (j *job) excludeUnstartable() error {
	for _, g := range j.ledger.Groups {
		sandbox := j.sandbox(g)
		for _, f := range j.ledger.Exclude(g, func(task string) *fault.Error { return j.obstacle(task, sandbox) }) {
			if _, err := j.record(f); err != nil {
				return err
			}
			j.warnOnce(f.Problem)
		}
	}
	return nil
}

func (j *job) sandbox(g *ledger.Group) harbor.Sandbox {
	const standIn = "set" // the model's real address and key do not matter here
	e, variables := j.setup.Environment, j.setup.Variables(g, inference.Access{BaseURL: standIn, Key: standIn})
	sandbox := harbor.Sandbox{
		Type: e.Type, Custom: e.ImportPath != "" || e.Type == manifest.Custom, IgnoreBuild: e.IgnoreBuild, Oracle: g.Cell.Agent.Name == "oracle",
		IsSet: func(name string) bool {
			_, set := variables[name]
			return set || name == "HOME" || name == "PYTHONPATH"
		},
	}
	if e.OverrideGPUs != nil && *e.OverrideGPUs == 0 {
		sandbox.Met = append(sandbox.Met, catalog.NeedGPU)
	}
	if e.OverrideCPUs > 0 {
		sandbox.Met = append(sandbox.Met, catalog.NeedFractionalCPUs)
	}
	return sandbox
}

func (j *job) obstacle(name string, sandbox harbor.Sandbox) *fault.Error {
	if reason, skipped := j.skipped[name]; skipped {
		return fault.Reject("task_skipped", "Harbor %s does not take %s for a task: %s", j.setup.Release, fault.Quote(name), reason).
			WithHint("install another Harbor and retry with --failed, or pin one with execution.harbor_version")
	}
	if found := j.tasks[name].Obstacles(sandbox, j.setup.Release); len(found) > 0 {
		return fault.Reject(found[0].Code, "%s", found[0].Message).WithHint("%s", found[0].Hint)
	}
	return nil
}
