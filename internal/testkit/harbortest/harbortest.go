// Package harbortest gives a test real Harbor ([Run], [Each]), or a double of the harbor command ([New]).
//
// The double is for scale, and for output that real Harbor will not write on demand: a wrong digest, a missing or
// extra trial, truncated JSON, a hang. It starts no sandbox, runs no agent or test script, and reaches only loopback.
package harbortest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/text/shell"
)

// Double is a directory that holds a program named harbor, and the files of package control.
type Double struct {
	Dir string
}

// Program builds the double and returns its path, for [Install].
func Program(t testing.TB) string {
	t.Helper()
	return filepath.Join(clitest.Bin(t, "./internal/testkit/harbortest/harbor-double"), "harbor-double")
}

// New installs a double of its own for one test.
func New(t testing.TB, settings control.Settings) *Double {
	t.Helper()
	d, err := Install(Program(t), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	d.Set(t, settings)
	return d
}

// engine answers doctor, since the double starts no container.
const engine = `#!/bin/sh
case $1 in
--version) echo "Docker version 0.0.0, build double" ;;
version | compose) echo 0.0.0 ;;
*) exit 1 ;;
esac
`

// installer hides a real uv, with which a run that pins another release than the double's would download Harbor.
const installer = `#!/bin/sh
echo "no test with the double may install Harbor" >&2
exit 1
`

// Install writes the wrapper, and a docker and a uv beside it, into dir.
// It suits a testscript's Setup, whose scripts then write double.json themselves.
func Install(program, dir string) (*Double, error) {
	if err := os.MkdirAll(filepath.Join(dir, control.CallsName), 0o755); err != nil {
		return nil, err
	}
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", shell.Quote(program, dir))
	// A child forked while the file is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return &Double{Dir: dir}, errors.Join(
		os.WriteFile(filepath.Join(dir, "harbor"), []byte(wrapper), 0o755),
		os.WriteFile(filepath.Join(dir, "uv"), []byte(installer), 0o755),
		os.WriteFile(filepath.Join(dir, "docker"), []byte(engine), 0o755))
}

// Path returns rest with the double ahead of it, as a value of PATH.
func (d *Double) Path(rest string) string { return d.Dir + string(os.PathListSeparator) + rest }

// Set replaces the switches for the calls that follow.
func (d *Double) Set(t testing.TB, settings control.Settings) {
	t.Helper()
	data, err := json.Marshal(settings)
	if err == nil {
		err = renameio.WriteFile(filepath.Join(d.Dir, control.SettingsName), data, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Calls returns every call so far, in order.
func (d *Double) Calls(t testing.TB) (calls []control.Call) {
	t.Helper()
	for {
		data, err := os.ReadFile(filepath.Join(d.Dir, control.CallsName, strconv.Itoa(len(calls)+1)+".json"))
		if errors.Is(err, fs.ErrNotExist) {
			return calls
		}
		var call control.Call
		if err := errors.Join(err, json.Unmarshal(data, &call)); err != nil {
			t.Fatal(err)
		}
		calls = append(calls, call)
	}
}

// AwaitHang waits until a call hangs or pauses, and returns its process id.
func (d *Double) AwaitHang(t testing.TB) int {
	t.Helper()
	path := filepath.Join(d.Dir, control.WaitingName)
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		data, _ := os.ReadFile(path)
		if pid, err := strconv.Atoi(string(data)); err == nil {
			os.Remove(path)
			return pid
		}
	}
	t.Fatal("the Harbor double never began to wait")
	return 0
}

// Resume ends a pause.
func (d *Double) Resume(t testing.TB) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(d.Dir, control.ResumeName), nil, 0o644); err != nil {
		t.Fatal(err)
	}
}
