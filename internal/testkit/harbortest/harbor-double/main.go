// Command harbor-double stands in for `harbor run` in tests; see package harbortest.
//
//	harbor-double DIR run --config FILE.json --yes [FLAG]...
//	harbor-double DIR --version
//
// It finds and digests tasks with the product's scanner. Tests in test/harbor hold that, and the double's files, to real Harbor.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

// release is the one that the double imitates.
const release = "0.22.0"

var (
	errUsage       = errors.New("usage: harbor run --config FILE.json --yes")
	errInterrupted = errors.New("interrupted")
)

type double struct {
	dir string
	control.Settings
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	d := &double{dir: os.Args[1]}
	err := d.run(ctx, os.Args[2:])
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "harbor:", err)
	switch {
	case errors.Is(err, errUsage):
		os.Exit(2)
	case errors.Is(err, errInterrupted):
		os.Exit(130)
	}
	os.Exit(1)
}

func (d *double) run(ctx context.Context, args []string) error {
	if slices.Equal(args, []string{"--version"}) {
		fmt.Println(release)
		return nil
	}
	wellFormed := len(args) >= 4 && args[0] == "run" && args[1] == "--config" && strings.HasSuffix(args[2], ".json") && args[3] == "--yes"
	var text []byte
	err := errUsage
	if wellFormed {
		text, err = os.ReadFile(args[2])
	}
	if err := errors.Join(err, d.record(args, text), d.readSettings()); err != nil {
		return err
	}
	c, err := parseConfig(text)
	if err != nil {
		return fmt.Errorf("%s: %w", args[2], err)
	}
	if d.fires(control.Crash, "") {
		return errors.New("crashed on purpose")
	}
	scratch, err := os.MkdirTemp(os.Getenv("HOME"), "harbor-cache-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	tasks, err := d.loadTasks(ctx, c, scratch)
	if err != nil {
		return err
	}
	return d.runJob(ctx, c, text, tasks)
}

func decodeStrictly(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("text after the JSON value")
	}
	return nil
}

func (d *double) readSettings() error {
	data, err := os.ReadFile(filepath.Join(d.dir, control.SettingsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(err, decodeStrictly(data, &d.Settings)); err != nil {
		return fmt.Errorf("%s: %w", control.SettingsName, err)
	}
	for _, f := range d.Faults {
		if !slices.Contains(control.Kinds, f.Kind) {
			return fmt.Errorf("%s: there is no fault %q", control.SettingsName, f.Kind)
		}
	}
	return nil
}

// record links the call under the first free number, so that a reader never meets half of one.
func (d *double) record(args []string, config []byte) error {
	call := control.Call{PID: os.Getpid(), Args: args, Env: os.Environ()}
	if json.Valid(config) {
		call.Config = config
	}
	draft := filepath.Join(d.dir, "call-"+strconv.Itoa(call.PID))
	defer os.Remove(draft)
	if err := writeJSON(draft, call); err != nil {
		return err
	}
	for n := 1; ; n++ {
		if err := os.Link(draft, filepath.Join(d.dir, control.CallsName, strconv.Itoa(n)+".json")); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// fires reports whether a fault happens now, and uses up one of its times.
func (d *double) fires(kind control.Kind, task string) bool {
	for _, f := range d.Faults {
		wholeCall := kind == control.Crash && f.Task == ""
		if f.Kind != kind || wholeCall != (task == "") || f.Task != "" && f.Task != task {
			continue
		}
		if f.Times == 0 {
			return true
		}
		for n := range f.Times {
			if os.Mkdir(filepath.Join(d.dir, fmt.Sprintf("fired-%s-%x-%d", kind, task, n)), 0o755) == nil {
				return true
			}
		}
	}
	return false
}

// wait also ends when the test removes the double's directory, so that no process outlives a failed test.
func (d *double) wait(ctx context.Context, resumable bool) error {
	if err := os.WriteFile(filepath.Join(d.dir, control.WaitingName), []byte(strconv.Itoa(os.Getpid())), 0o644); err != nil {
		return err
	}
	for exists(d.dir) && ctx.Err() == nil {
		if resumable && exists(d.dir, control.ResumeName) {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return errInterrupted
}

func exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

func writeJSON(path string, v any) error {
	data, err := json.MarshalIndent(v, "", "    ")
	if err != nil {
		return err
	}
	return writeFile(path, data)
}
