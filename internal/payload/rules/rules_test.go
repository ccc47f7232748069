package rules_test

import (
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func code(f *fault.Error) string {
	if f == nil {
		return ""
	}
	return f.Code
}

func TestPaths(t *testing.T) {
	deep := strings.Repeat("d/", 2000)
	for path, want := range map[string]string{
		"a": "", "a/.gitignore": "", "a/...": "", "é": "", `a\b`: "", "a\nb": "",
		"": "bad_name", "a/": "bad_name", ".": "bad_name", "a/..": "bad_name", "\x00a": "bad_name", "a/\xff": "bad_name", "e\u0301": "bad_name",
		".git": "git_metadata", "a/.git": "git_metadata",
		"d/" + strings.Repeat("é", 127) + "x": "", strings.Repeat("é", 128): "limit",
		deep + strings.Repeat("x", 95): "", deep + strings.Repeat("x", 96): "limit",
	} {
		if got := code(rules.CheckLast(path)); got != want {
			t.Errorf("%.40q: got %q, want %q", path, got, want)
		}
	}
}

func TestSizesAtTheirLimitAndOnePast(t *testing.T) {
	for past, want := range []string{"", "limit"} {
		for name, f := range map[string]*fault.Error{
			"file":    rules.CheckFileSize("f", 8<<30+int64(past)),
			"entries": rules.CheckTotals(1_000_000+past, 0),
			"total":   rules.CheckTotals(1, 32<<30+int64(past)),
		} {
			if code(f) != want {
				t.Errorf("%s, %d past: %v", name, past, f)
			}
		}
	}
	if got := rules.MaxTarBytes(10, 3); got != 10+3*2048+1<<20 {
		t.Errorf("MaxTarBytes = %d", got)
	}
}
