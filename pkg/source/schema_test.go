package source_test

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "source-lock", "Source lock (source.lock.json)", source.Lock{})
	clitest.Schema(t, "source-request", "Source request (hf-plan source)", source.Request{})
}
