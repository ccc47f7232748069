package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestThePagesFollowTheCode(t *testing.T) {
	root := clitest.Root()
	t.Setenv("PATH", clitest.Bin(t, programs(root)...)+":"+os.Getenv("PATH"))
	for name, page := range pages {
		want, err := page(root)
		if got, _ := os.ReadFile(filepath.Join(root, folder, name)); err != nil || string(got) != notice+want {
			t.Errorf("%s has drifted (%v): run make generate", name, err)
		}
	}
}
