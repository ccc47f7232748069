package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func FuzzQuote(f *testing.F) {
	for _, word := range []string{"", "it's", "$(echo no) `echo no` \\ \" * ~ !", "-n", "two\nlines\n", "\xff\x01\x7f"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		if strings.Contains(word, "\x00") || len(word) > 1<<10 {
			t.Skip()
		}
		out, err := exec.Command("bash", "-c", "printf '<%s>' "+Quote(word, "end")).Output()
		if string(out) != "<"+word+"><end>" {
			t.Errorf("%q came back as %q, %v", word, out, err)
		}
	})
}
