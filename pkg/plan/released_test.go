package plan

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The first release wrote testdata/released: input packages, and their Job requests as NAME.TARGET.jsonl.
func TestPackagesOfTheFirstReleaseGiveTheSameJobs(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join("testdata", "released", name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for _, requests := range []string{"oracle.local", "provider.hf", "endpoint.local"} {
		name, target, _ := strings.Cut(requests, ".")
		files := Package{}
		for _, file := range []string{ManifestName, SourceLockName, RunLockName, InputManifestName} {
			files[file] = read(name + "/" + file)
		}
		run, err := Check(files, files.Digest())
		if err != nil {
			t.Fatal(err)
		}
		var lines []byte
		for _, job := range jobsOf(t, run, target) {
			line, _ := canonical.MarshalLine(job)
			lines = append(lines, line...)
		}
		equal(t, requests, string(lines), string(read(requests+".jsonl")))
	}
}
