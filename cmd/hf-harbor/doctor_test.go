package main

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestDoctorSchemas(t *testing.T) {
	t.Parallel()
	clitest.Schema(t, "checkup", "What hf-harbor doctor finds on a machine", checkup.Report{})
}
