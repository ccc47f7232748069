package plan

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "run-lock", "Run lock", &RunLock{})
	clitest.Schema(t, "input-manifest", "Manifest of an input package", &inputManifest{})
	clitest.Schema(t, "job-request", "Job request", &Job{})
}
