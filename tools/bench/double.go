package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

// newDouble builds the Harbor double, for more trials or more Jobs than real Harbor can run on one small machine.
// The caller removes its folder.
func newDouble(settings control.Settings) (*harbortest.Double, error) {
	dir, err := os.MkdirTemp("", "hfpipe-bench-harbor-") // programs may not run from the work directory's file system
	if err != nil {
		return nil, err
	}
	program := filepath.Join(dir, "harbor-double")
	if out, err := exec.Command("go", "build", "-o", program, "./internal/testkit/harbortest/harbor-double").CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("%w\n%s", err, out), os.RemoveAll(dir))
	}
	double, installErr := harbortest.Install(program, dir)
	data, err := json.Marshal(settings)
	return double, errors.Join(installErr, err, os.WriteFile(filepath.Join(dir, control.SettingsName), data, 0o644))
}

// writeTasks writes so many small tasks, each with an image, to a folder of the work directory.
func (b *bench) writeTasks(dir string, count int) error {
	task := harbortest.MinimalTask().With(harbortest.Files{"task.toml": "[environment]\ndocker_image = 'debian:12'\n", "solution/solve.sh": ":\n"})
	for i := range count {
		for name, text := range task {
			if err := writeFile(filepath.Join(b.work, dir, fmt.Sprintf("t%04d", i), name), []byte(text), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}
