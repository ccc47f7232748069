package harbortest

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Files is a tree: content by path. A path that ends in / is a directory.
type Files map[string]string

// MinimalTask returns the least that Harbor takes for a task, and the task that gives the first of [Vectors].
func MinimalTask() Files {
	return Files{"task.toml": "version = \"1.0\"\n", "instruction.md": "Say hi.\n", "environment/Dockerfile": "FROM alpine\n", "tests/test.sh": "exit 0\n"}
}

// With returns f and more, which wins.
func (f Files) With(more Files) Files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

// Without returns f less the given paths.
func (f Files) Without(paths ...string) Files {
	rest := maps.Clone(f)
	for _, path := range paths {
		delete(rest, path)
	}
	return rest
}

// Write creates the tree at dir.
func (f Files) Write(t testing.TB, dir string) {
	t.Helper()
	for path, content := range f {
		err := os.MkdirAll(filepath.Dir(filepath.Join(dir, path+"x")), 0o755)
		if err == nil && !strings.HasSuffix(path, "/") {
			err = os.WriteFile(filepath.Join(dir, path), []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Vectors returns tasks by the digest that Harbor's own routine gives them.
func Vectors() map[string]Files {
	with := func(names string) Files {
		task := MinimalTask()
		for name := range strings.FieldsSeq(names) {
			task[name] = "x\n"
		}
		return task
	}
	return map[string]Files{
		"sha256:a1fa82b19059e3274382a53f03c97a6e855cd5de7a057cffa5c0108fdafc01c6": MinimalTask(),
		"sha256:8fe30bc4c17d1c1ad9437a8cfc55243114bd10747396557b4e042c2754894598": with(`README.md solution/solve.sh
			tests/.keep tests/Z tests/a-b tests/a.b tests/a/b tests/é
			LICENSE docs/n.md tests/__pycache__/m.txt tests/m.pyc environment/.DS_Store tests/t~`),
		"sha256:43d1dc0b6261ea9854fb9a05b368c607620a49bad42ede041588b987dd47f798": with(`tests/build/in tests/data tests/keep.log
			tests/m.pyc tests/a.log tests/build/out`).With(Files{".gitignore": "*.log\n!keep.log\nbuild/\n!tests/build/in\n/data\n"}),
	}
}
