package job

import (
	"context"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func (j *job) checkSourceOption() error {
	switch kind := j.Run.Lock.SourceLock.Source.Type; {
	case kind == source.Package && j.Source != "":
		return fault.Usage("the run's source is a package, which Harbor fetches itself").WithHint("leave --source out")
	case kind != source.Package && j.Source == "":
		return fault.Usage("the tasks of a %s source must be loaded first", kind).
			WithHint("give --source the directory that hf-extract or hf-gitpin --checkout made")
	}
	return nil
}

// checkTasks compares the loaded tree with the run lock. A package has no tree here: only its results can be checked.
func (j *job) checkTasks(ctx context.Context) error {
	if j.Source == "" {
		return nil
	}
	locked := map[string]string{}
	for _, task := range j.Run.Lock.Tasks {
		locked[task.Name] = task.Digest
	}
	dataset, err := harbor.ScanDirFunc(ctx, j.harbor.Source, func(name string) bool { return locked[name] != "" })
	if err != nil {
		return err
	}
	const replan = "the loaded source is not the planned one; plan and submit the run again"
	var faults fault.List
	for _, task := range dataset.Tasks {
		if want := locked[task.Name]; task.Digest != want {
			faults.Add(fault.Reject("task_digest_mismatch", "its digest is %s, and the run lock has %s", task.Digest, want).At(task.Name).WithHint(replan))
		}
		if task.DockerImage == "" && j.harbor.Environment.Type == manifest.Sandbox && !j.LoadOnly {
			faults.Add(fault.Reject("no_docker_image", "hf-sandbox builds no Dockerfile, and the task names no image").At(task.Name).
				WithHint("set [environment] docker_image in its task.toml, or leave it out with benchmark.exclude_task_names"))
		}
		j.images[task.Name] = task.DockerImage
		delete(locked, task.Name)
	}
	for _, skipped := range dataset.Skipped {
		faults.Add(fault.Reject("task_missing", "Harbor would skip this planned task: %s", skipped.Reason).At(skipped.Name).WithHint(replan))
		delete(locked, skipped.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(locked)) {
		faults.Add(fault.Reject("task_missing", "this planned task is not in the source").At(name).WithHint(replan))
	}
	if faults.Err() == nil {
		j.Messages.Note("tasks_match", "all %d tasks have the digests of the run lock", len(dataset.Tasks))
	}
	return faults.Err()
}
