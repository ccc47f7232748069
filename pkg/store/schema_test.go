package store_test

import (
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/store"
)

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "receipt", "Receipt (hf-stage put)", store.Receipt{})
	clitest.Schema(t, "store-listing", "Stored bundle (hf-stage ls)", store.Listing{})
	clitest.Schema(t, "gc-leftover", "Toolkit or unfinished upload (hf-stage gc --all)", store.Leftover{})
	clitest.Schema(t, "gc-record", "Finding and deletion record (hf-stage gc)", store.Finding{})
}
