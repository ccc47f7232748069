package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/rs/zerolog"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Env is a command's surroundings. Its methods are safe for concurrent use.
type Env struct {
	// Stdout carries data only.
	Stdout *os.File

	// interruptible makes the reads of a file end when the command is interrupted.
	interruptible func(*os.File) io.Reader

	name    string
	quiet   bool
	threads int
	asJSON  *zerolog.Logger // nil for text

	mu       sync.Mutex // guards stderr and progress
	progress *progress
}

func newEnv(ctx context.Context, name string, asJSON, quiet bool) *Env {
	e := &Env{Stdout: os.Stdout, name: name, quiet: quiet}
	e.interruptible = func(f *os.File) io.Reader { return interruptible(ctx, f) }
	if asJSON {
		logger := zerolog.New(os.Stderr).With().Timestamp().Str("command", name).Logger()
		e.asJSON = &logger
	}
	return e
}

// Note tells the user something that is no problem. -q silences it.
func (e *Env) Note(code, format string, args ...any) {
	if !e.quiet {
		e.say(zerolog.InfoLevel, fault.Env(code, format, args...))
	}
}

// Warn reports a fault that does not stop the command.
func (e *Env) Warn(f *fault.Error) { e.say(zerolog.WarnLevel, f) }

// Report prints every fault in err. Main does so with the error that a command returns.
func (e *Env) Report(err error) {
	if list, ok := errors.AsType[*fault.List](err); ok {
		faults, more := list.Faults, list.Omitted
		if e.asJSON != nil { // a script wants them all
			faults, more = list.All()
		}
		for _, f := range faults {
			e.say(zerolog.ErrorLevel, f)
		}
		if more > 0 {
			e.say(zerolog.ErrorLevel, fault.Reject("more_faults", "and %d more", more))
		}
		return
	}
	whole := &fault.Error{Code: fault.CodeOf(err), Err: err}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		whole.Hint = f.Hint
		if f.Error() == err.Error() { // nothing wrapped it, so path and line can stay fields
			whole = f
		}
	}
	e.say(zerolog.ErrorLevel, whole)
}

func (e *Env) say(level zerolog.Level, f *fault.Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.progress.erase()
	if e.asJSON != nil {
		event := e.asJSON.WithLevel(level).Str("code", f.Code)
		if f.Path != "" {
			event.Str("path", f.Path)
		}
		if f.Line > 0 {
			event.Int("line", f.Line)
		}
		if f.Hint != "" {
			event.Str("hint", f.Hint)
		}
		event.Msg(f.Err.Error())
		return
	}
	text := e.name + ": "
	if level == zerolog.WarnLevel {
		text += "warning: "
	}
	text += f.Error() + "\n"
	if f.Hint != "" {
		text += e.name + ": hint: " + f.Hint + "\n"
	}
	fmt.Fprint(os.Stderr, escapeControls(text))
}

// escapeControls keeps text from a file name or a server from steering the terminal.
func escapeControls(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
