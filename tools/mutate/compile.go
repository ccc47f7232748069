package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

//go:embed switch.go.txt
var switchSource string

// target is a package with files to mutate.
type target struct {
	dir     string            // relative to the module
	areaOf  map[string]string // by the name of a file
	mutants []*mutant
	binary  string
}

func (t *target) testDir() string { return cmp.Or(testedIn[t.dir], t.dir) }

func findTargets(root string, areas []area) ([]*target, error) {
	var targets []*target
	for _, a := range areas {
		for _, pattern := range a.patterns {
			pattern, excludes := strings.CutPrefix(pattern, "!")
			files, _ := fs.Glob(os.DirFS(root), pattern)
			if len(files) == 0 {
				return nil, fmt.Errorf("area %s: no file matches %s", a.name, pattern)
			}
			i := slices.IndexFunc(targets, func(t *target) bool { return t.dir == path.Dir(pattern) })
			if i < 0 {
				i, targets = len(targets), append(targets, &target{dir: path.Dir(pattern), areaOf: map[string]string{}})
			}
			for _, file := range files {
				if areaOf, name := targets[i].areaOf, path.Base(file); !excludes {
					areaOf[name] = cmp.Or(areaOf[name], a.name)
				} else if areaOf[name] == a.name {
					delete(areaOf, name)
				}
			}
		}
	}
	return targets, nil
}

// compile builds the package's tests with all its mutants. It builds in the checkout, to share Go's cache, and writes nothing there.
func (t *target) compile(ctx context.Context, s *sandbox) error {
	sources, err := t.rewrite(ctx, s.root)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.programs, "")
	if err != nil {
		return err
	}
	replace := map[string]string{}
	for name, source := range sources {
		replace[filepath.Join(s.root, t.dir, name)] = filepath.Join(dir, name)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600); err != nil {
			return err
		}
	}
	overlay := filepath.Join(dir, "overlay.json")
	data, _ := json.Marshal(struct{ Replace map[string]string }{replace})
	if err := os.WriteFile(overlay, data, 0o600); err != nil {
		return err
	}
	t.binary = filepath.Join(dir, "test")
	_, err = goTool(ctx, s.root, "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", t.binary, "./"+t.testDir())
	return err
}

// rewrite finds the mutants, and returns the files that hold them, by name.
func (t *target) rewrite(ctx context.Context, root string) (map[string]string, error) {
	names, exports, err := list(ctx, root, t.dir)
	if err != nil {
		return nil, err
	}
	r := rewriter{files: token.NewFileSet(), info: &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}}
	files, texts := make([]*ast.File, len(names)), make([][]byte, len(names))
	for i, name := range names {
		if texts[i], err = os.ReadFile(filepath.Join(root, t.dir, name)); err != nil {
			return nil, err
		}
		if files[i], err = parser.ParseFile(r.files, path.Join(t.dir, name), texts[i], parser.SkipObjectResolution); err != nil {
			return nil, err
		}
	}
	config := types.Config{Importer: importer.ForCompiler(r.files, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) })}
	if r.pkg, err = config.Check(t.dir, r.files, files, r.info); err != nil {
		return nil, err
	}
	sources := map[string]string{}
	for i, name := range names {
		if area, ok := t.areaOf[name]; ok {
			sources[name] = r.rewrite(files[i], string(texts[i]), area)
		}
	}
	t.mutants = r.mutants
	sources["mutate_switch.go"] = strings.NewReplacer("PACKAGE", r.pkg.Name(), "COUNT", strconv.Itoa(len(t.mutants))).Replace(switchSource)
	return sources, nil
}

// list returns a package's source files, and the files that hold the types of its imports.
func list(ctx context.Context, root, dir string) (names []string, exports map[string]string, err error) {
	out, err := goTool(ctx, root, "list", "-deps", "-export", "-json=ImportPath,Export,GoFiles", "./"+dir)
	if err != nil {
		return nil, nil, err
	}
	exports = map[string]string{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var pkg struct {
			ImportPath, Export string
			GoFiles            []string
		}
		if err := decoder.Decode(&pkg); err != nil {
			return nil, nil, err
		}
		names, exports[pkg.ImportPath] = pkg.GoFiles, pkg.Export // the package itself comes last
	}
	return names, exports, nil
}

func goTool(ctx context.Context, root string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return out, nil
}
