// Command reference writes the pages of the manual that follow from the code. The built programs must be on PATH.
//
//	go run ./tools/reference
//
// Its test fails when a page has drifted.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	folder = "docs/reference/generated"
	notice = "<!-- Written by `make generate`. Do not edit. -->\n\n"
)

// pages take the top of the checkout.
var pages = map[string]func(root string) (string, error){
	"flags.md":           flagsPage,
	"manifest-fields.md": fieldsPage,
	"variables.md":       variablesPage,
	"codes.md":           codesPage,
}

func main() {
	for name, page := range pages {
		text, err := page(".")
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), []byte(notice+text), 0o644)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "reference: %s: %v\n", name, err)
			os.Exit(1)
		}
	}
}

func programs(root string) []string {
	names := []string{"hf-run"}
	entries, _ := os.ReadDir(filepath.Join(root, "cmd"))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func flagsPage(root string) (string, error) {
	text := "# Flags\n\nEvery command also takes the [shared flags](../commands.md#shared-flags).\n"
	for _, program := range programs(root) {
		section, err := exec.Command(program, "--markdown").Output()
		if err != nil {
			return "", fmt.Errorf("%s --markdown: %w", program, err)
		}
		text += string(section)
	}
	return text, nil
}
