package hftarget

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestEveryFinalStageEndsTheJob(t *testing.T) {
	jobs, err := hub.New(hub.Config{}).Jobs("acme")
	clitest.Must(t, err)
	for stage, want := range map[string]launch.State{
		"SCHEDULING": launch.Pending, "RUNNING": launch.Running, "COMPLETED": launch.Succeeded, "ERROR": launch.Failed,
		"CANCELED": launch.Cancelled, "CANCELLED": launch.Cancelled, "STOPPED": launch.Cancelled, "DELETED": launch.Cancelled,
	} {
		var job hub.Job
		job.Status.Stage = stage
		if got := (&Target{jobs: jobs}).describe(job).State; got != want {
			t.Errorf("%s reads as %s, want %s", stage, got, want)
		}
	}
}
