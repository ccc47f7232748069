package main

import (
	"cmp"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// report is one of package runreport.
type report interface{ Text() string }

type output struct {
	Get string `nonempty:"" placeholder:"FIELD" help:"Print one value of the report, raw, and a list one item a line. Dots go deeper: jobs.id."`
}

// show prints JSON, one field of it, or for a person the report's own text.
func (o output) show(env *cli.Env, r report) error {
	if o.forPerson(env) {
		return env.Print([]byte(r.Text()))
	}
	return o.showJSON(env, r)
}

func (o output) forPerson(env *cli.Env) bool { return o.Get == "" && cli.IsTerminal(env.Stdout) }

func (o output) showJSON(env *cli.Env, r any) error {
	line, err := canonical.MarshalLine(r)
	if err == nil && o.Get != "" {
		line, err = jsonfield.Pick(line, o.Get)
	}
	if err != nil {
		return err
	}
	return env.Print(line)
}

// showResult prints a report, if there is one, and returns the error that came with it.
func showResult[R report](env *cli.Env, o output, result *R, err error) error {
	if result == nil {
		return err
	}
	return cmp.Or(o.show(env, *result), err)
}
