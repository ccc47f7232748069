package toolpack

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	module      = "github.com/hfpipe/hfpipe"
	buildPrefix = "hfpipe-toolkit-"
	// mainPackage exists only in the build's overlay.
	mainPackage = "./cmd/toolkit"
)

// multiCall runs the filter that the program's file is named after. argv[0] decides only for a file of another name,
// so a filter that starts itself again through /proc/self/exe stays the same filter.
const multiCall = `package main

import (
	"os"
	"path/filepath"
%s)

func main() {
	filters := map[string]func(){%s}
	self, _ := os.Executable()
	for _, path := range []string{self, os.Args[0]} {
		if run := filters[filepath.Base(path)]; run != nil {
			run()
			return
		}
	}
	println("hfpipe's toolkit runs only under the name of one of its filters")
	os.Exit(2)
}
`

// sizeFlags turn inlining off, which makes a program much smaller, except in the packages through which a bundle's bytes flow.
func sizeFlags() (flags []string) {
	for _, pattern := range []string{
		module, "github.com/minio/minio-go", "github.com/alecthomas", "github.com/pelletier", "github.com/rs", "go.yaml.in", "gopkg.in",
	} {
		flags = append(flags, "-gcflags="+pattern+"/...=-l")
	}
	for _, hot := range []string{"internal/payload", "internal/remote/delta", "internal/remote/xet", "internal/text/redact", "pkg/bundle", "pkg/canonical"} {
		flags = append(flags, "-gcflags="+module+"/"+hot+"/...=")
	}
	return flags
}

// checkoutAbove returns the checkout of hfpipe that holds dir, or "".
func checkoutAbove(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if text, _ := os.ReadFile(filepath.Join(dir, "go.mod")); bytes.HasPrefix(text, []byte("module "+module+"\n")) {
			return dir
		}
	}
	return ""
}

// Build compiles the filters of a checkout into one program for Linux on arch, and writes the compressed toolkit to w.
// flags go to go build. The tag "toolkit" leaves out what only an operator's machine needs.
func Build(ctx context.Context, w io.Writer, checkout, arch string, flags ...string) error {
	scratch, err := stagedir.NewScratch(os.TempDir(), buildPrefix)
	if err != nil {
		return err
	}
	defer scratch.Close()
	dir := scratch.Path()
	overlay, err := writeOverlay(dir, checkout)
	if err != nil {
		return err
	}
	program := filepath.Join(dir, Filters[0])
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-tags=toolkit", "-overlay", overlay}, sizeFlags(), flags, []string{"-o", program, mainPackage})...)
	cmd.Dir = checkout
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fault.Env("toolkit_missing", "cannot build the Job toolkit for Linux on %s: %w\n%s", arch, err, out).At(checkout).
			WithHint("put Go on PATH, or use an install, which carries the toolkit")
	}
	for _, name := range Filters[1:] {
		if err := os.Link(program, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	if err := os.Symlink(filepath.Join(checkout, "scripts", entrypoint), filepath.Join(dir, entrypoint)); err != nil {
		return err
	}
	return compress(w, dir)
}

// writeOverlay writes into dir what go build -overlay needs to see the filters as libraries under one main package.
func writeOverlay(dir, checkout string) (string, error) {
	sources, err := multiCallSources(checkout)
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for path, text := range sources {
		replace[path] = filepath.Join(dir, strconv.Itoa(len(replace)))
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	data, _ := json.Marshal(struct{ Replace map[string]string }{replace}) // strings always encode
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, data, 0o600)
}

func multiCallSources(checkout string) (map[string]string, error) {
	sources := map[string]string{}
	var imports, table strings.Builder
	for _, filter := range Filters {
		folder, library := filepath.Join(checkout, "cmd", filter), strings.ReplaceAll(filter, "-", "")
		files, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if filepath.Ext(file.Name()) != ".go" {
				continue
			}
			path := filepath.Join(folder, file.Name())
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			sources[path] = strings.Replace("\n"+string(text), "\npackage main\n", "\npackage "+library+"\n", 1)[1:]
		}
		sources[filepath.Join(folder, "toolkit_entry.go")] = "package " + library + "\n\nfunc Main() { main() }\n"
		fmt.Fprintf(&imports, "\t%s %q\n", library, module+"/cmd/"+filter)
		fmt.Fprintf(&table, "%q: %s.Main, ", filter, library)
	}
	sources[filepath.Join(checkout, mainPackage, "main.go")] = fmt.Sprintf(multiCall, &imports, &table)
	return sources, nil
}
