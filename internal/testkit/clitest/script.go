package clitest

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// Scripts runs the testscript files of p (default: testdata/script) with the named programs (see [Bin]) on PATH.
//
// A script has its own $HOME and sees the checkout as $ROOT. Beside testscript's commands it has
//
//	exits CODE PROGRAM ARG...   like exec, but demands that exit code
//	conforms SCHEMA FILE        FILE, or stdout, holds only JSON values that fit schemas/SCHEMA.schema.json
//	capture NAME                sets $NAME to the last stdout, trimmed
func Scripts(t *testing.T, p testscript.Params, programs ...string) {
	t.Helper()
	bin := Bin(t, programs...)
	if p.Dir == "" && p.Files == nil {
		p.Dir = filepath.Join("testdata", "script")
	}
	commands := map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "conforms": conforms, "capture": capture}
	maps.Copy(commands, p.Cmds)
	p.Cmds = commands
	setup := p.Setup
	p.Setup = func(env *testscript.Env) error {
		home := filepath.Join(env.WorkDir, ".home")
		env.Setenv("HOME", home)
		env.Setenv("ROOT", Root())
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		if err := os.Mkdir(home, 0o700); err != nil || setup == nil {
			return err
		}
		return setup(env)
	}
	testscript.Run(t, p)
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARG...")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func conforms(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != 2 {
		ts.Fatalf("usage: conforms SCHEMA FILE")
	}
	err := Conforms(args[0], []byte(ts.ReadFile(args[1])))
	if negated && err == nil {
		ts.Fatalf("%s fits the schema %s", args[1], args[0])
	}
	if !negated {
		ts.Check(err)
	}
}

func capture(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 {
		ts.Fatalf("usage: capture NAME")
	}
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}
