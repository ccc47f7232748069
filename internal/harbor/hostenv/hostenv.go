// Package hostenv ships the host environment: a class with which Harbor runs tasks on Linux without a container engine.
//
// Each trial gets user, mount and pid namespaces of its own, with a private root over the host's programs. It keeps
// honest tasks apart from each other and from the user's files. It is no defence against a hostile one.
package hostenv

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// ImportPath names the class in Harbor's config, once the directory given to [Write] is on PYTHONPATH.
	ImportPath = packageName + ".environment:HostEnvironment"
	// HideVariable lists, in Harbor's environment and separated as in PATH, folders that a task must not see.
	// It matters only for those below a system folder such as /opt, since a task sees no others.
	HideVariable = "HFPIPE_HOST_HIDE"

	packageName = "hfpipe_host"
)

//go:embed hfpipe_host/*.py
var sources embed.FS

// Write puts the Python package into dir, which is created if need be.
func Write(dir string) error {
	return fs.WalkDir(sources, packageName, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(filepath.Join(dir, name), 0o755)
		}
		text, err := sources.ReadFile(name)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), text, 0o644)
	})
}
