package cli

import (
	"errors"
	"io"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/cli/manual"
)

// Like --help, these flags act before the operands and the required flags are checked.
type (
	completionFlag string
	manFlag        bool
	markdownFlag   bool
	versionFlag    bool
)

func (versionFlag) BeforeReset(ctx *kong.Context, p Program) error {
	return printAndExit(ctx, p.Name+" "+Version()+"\n")
}

func (completionFlag) BeforeReset(ctx *kong.Context, at *kong.Path) error {
	shell, _ := ctx.FlagValue(at.Flag).(completionFlag)
	script, known := manual.Completion(string(shell), ctx.Model)
	if !known {
		return errors.New("--completion takes bash, zsh or fish")
	}
	return printAndExit(ctx, script)
}

func (manFlag) BeforeReset(ctx *kong.Context, p Program) error {
	return printAndExit(ctx, manual.Page(ctx.Model, p.Details, p.Examples))
}

// The flags that all programs share stand once in the manual, so they are left out.
func (markdownFlag) BeforeReset(ctx *kong.Context) error {
	shared := kong.Must(new(commonFlags)).Model.Flags
	return printAndExit(ctx, manual.Markdown(ctx.Model, shared))
}

func printAndExit(ctx *kong.Context, text string) error {
	_, err := io.WriteString(ctx.Stdout, text)
	if err == nil {
		ctx.Exit(0)
	}
	return err
}
