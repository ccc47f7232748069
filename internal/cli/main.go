package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"runtime"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Program describes one filter.
type Program struct {
	Name     string
	Summary  string   // one sentence
	Details  string   // paragraphs for --help and the man page; optional
	Examples []string // shell lines; one that starts with # is a comment
	// Command points to a kong grammar. It, or each of its subcommands, has Run(context.Context, *Env) error.
	Command any
	// Grace is how long the command may clean up after a signal. The default is five seconds.
	Grace time.Duration
}

// ExitCode is an error that ends the filter with that code and no message.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// exitClosedPipe is what a shell reports for a process that SIGPIPE ended.
const exitClosedPipe = 128 + int(syscall.SIGPIPE)

type commonFlags struct {
	Log     string      `enum:"text,json" default:"text" placeholder:"text|json" help:"Format of the messages on stderr."`
	Quiet   bool        `short:"q" help:"Show no progress and no notes. Warnings and errors stay."`
	Threads int         `short:"j" placeholder:"N" help:"Use at most N threads (default: one per core)."`
	Version versionFlag `help:"Print the version and the commit."`

	Completion completionFlag `placeholder:"bash|zsh|fish" help:"Print the completions for a shell."`
	Man        manFlag        `help:"Print the man page."`
	Markdown   markdownFlag   `hidden:""`
}

func (p Program) parser(common *commonFlags) *kong.Kong {
	return kong.Must(p.Command,
		kong.Name(p.Name),
		kong.Description(p.Summary),
		kong.Embed(common),
		kong.Bind(p),
		kong.KindMapper(reflect.String, kong.MapperFunc(verbatimString)),
		kong.Help(p.printHelp),
	)
}

// Main runs p and exits.
func Main(p Program) { MainWith(p, os.Args[1:]) }

// MainWith is [Main] with other arguments, and with further values that a Run method may take as parameters.
func MainWith(p Program, args []string, values ...any) {
	ctx, interrupts := watchSignals(p.Grace)
	var common commonFlags
	parsed, err := p.parser(&common).Parse(args)
	if err == nil && common.Threads < 0 {
		err = errors.New("-j takes a positive number")
	}
	env := newEnv(ctx, p.Name, common.Log == "json" || wantsJSONLog(args), common.Quiet)
	env.threads = common.Threads
	if err != nil {
		os.Exit(env.finish(fault.Usage("%w", err).WithHint("see %s --help", p.Name)))
	}
	if common.Threads > 0 {
		runtime.GOMAXPROCS(min(common.Threads, runtime.GOMAXPROCS(0)))
	}
	parsed.BindTo(ctx, (*context.Context)(nil))
	err = parsed.Run(append(values, env)...)
	env.stopProgress()
	if _, chosen := errors.AsType[ExitCode](err); err != nil && !chosen {
		interrupts.dieIfSignalled()
	}
	os.Exit(env.finish(err))
}

// finish reports err and returns the exit code.
func (e *Env) finish(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[ExitCode](err); ok {
		return int(code)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == os.Stdout.Name() && errors.Is(failed, syscall.EPIPE) {
		return exitClosedPipe
	}
	e.Report(err)
	return int(fault.KindOf(err))
}

// verbatimString replaces kong's mapper, which passes strings through JSON and so damages file names that are not UTF-8.
// It refuses an empty value for a field with the tag nonempty.
func verbatimString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	text := fmt.Sprint(token.Value)
	// An unset shell variable must not turn --lock "$LOCK" into no check at all.
	if text == "" && ctx.Value.Tag.Has("nonempty") {
		return errors.New("the value is empty")
	}
	target.SetString(text)
	return nil
}

// wantsJSONLog finds --log json in arguments that may not parse, so that a usage error has the format that was asked for.
func wantsJSONLog(args []string) bool {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if arg == "--log=json" || arg == "json" && i > 0 && args[i-1] == "--log" {
			return true
		}
	}
	return false
}
