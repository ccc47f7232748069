package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestScripts(t *testing.T) {
	clitest.Scripts(t, testscript.Params{}, "hf-bundle", "hf-verify", "hf-extract")
}
