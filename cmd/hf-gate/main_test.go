package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
)

func TestScripts(t *testing.T) {
	clitest.Scripts(t, testscript.Params{Cmds: evidencetest.Commands}, "hf-gate", "hf-evidence")
}
