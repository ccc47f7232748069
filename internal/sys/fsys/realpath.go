package fsys

import (
	"os"
	"path/filepath"
	"strings"
)

// path/filepath takes ".." as text, and the kernel as the parent of wherever a link has led.
// After a link, or in a working directory that was entered through one, those are different places.
// The functions here tidy a path without changing what it names.

// Clean is [filepath.Clean], but resolves the links ahead of a "..". The path need not exist.
func Clean(path string) string {
	last := strings.LastIndex(path+"/", "/../")
	if last == -1 {
		return filepath.Clean(path)
	}
	head, rest := path[:last+len("/..")], path[last+len("/.."):]
	if resolved, err := filepath.EvalSymlinks(head); err == nil {
		head = resolved
	}
	return filepath.Join(head, rest)
}

// Abs is [filepath.Abs] by way of [Clean].
func Abs(path string) (string, error) {
	if filepath.IsAbs(path) {
		return Clean(path), nil
	}
	cwd, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return Clean(cwd + "/" + path), nil
}

// Resolve returns the absolute path, without links, of something that exists.
func Resolve(path string) (string, error) {
	path, err := Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
