package runreport

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "launch", "The report of hf-run submit and retry", Launch{})
	clitest.Schema(t, "launch-dry-run", "The report of hf-run submit --dry-run", DryRun{})
	clitest.Schema(t, "run-status", "The report of hf-run status, wait, cancel and archive", Status{})
	clitest.Schema(t, "run-fetched", "The report of hf-run fetch", Fetched{})
	clitest.Schema(t, "run-deleted", "The report of hf-run delete", Deleted{})
	clitest.Schema(t, "run-listing", "A line of hf-run ls", Summary{})
	clitest.Schema(t, "run-doctor", "The report of hf-run doctor", Doctor{})
	clitest.Schema(t, "run-leftover", "A line of hf-run gc", Leftover{})
}
