package cli

import (
	"fmt"
	"reflect"
	"strconv"

	"github.com/alecthomas/kong"
)

// Args turns parsed flags back into words, for the program that they are meant for.
// Each grammar points to a struct of flags. Those that hold their zero value are left out.
func Args(grammars ...any) (words []string) {
	for _, grammar := range grammars {
		for _, flag := range kong.Must(grammar, kong.NoDefaultHelp()).Model.Flags {
			if flag.Target.IsZero() {
				continue
			}
			values := []reflect.Value{reflect.Indirect(flag.Target)}
			if flag.IsSlice() {
				values = nil
				for _, value := range flag.Target.Seq2() {
					values = append(values, value)
				}
			}
			for _, value := range values {
				words = append(words, fmt.Sprintf("--%s=%v", flag.Name, value))
			}
		}
	}
	return words
}

// LogsJSON reports whether every line on stderr must be JSON.
func (e *Env) LogsJSON() bool { return e.asJSON != nil }

// SharedArgs returns the flags that every program takes, as this one got them. There is always one.
func (e *Env) SharedArgs() []string {
	words := []string{"--log=text"}
	if e.LogsJSON() {
		words[0] = "--log=json"
	}
	if e.quiet {
		words = append(words, "--quiet")
	}
	if e.threads > 0 {
		words = append(words, "--threads="+strconv.Itoa(e.threads))
	}
	return words
}
