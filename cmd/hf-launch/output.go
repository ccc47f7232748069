package main

import (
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
	if o.Get == "" && cli.IsTerminal(env.Stdout) {
		return env.Print([]byte(r.Text()))
	}
	line, err := canonical.MarshalLine(r)
	if err == nil && o.Get != "" {
		line, err = jsonfield.Pick(line, o.Get)
	}
	if err != nil {
		return err
	}
	return env.Print(line)
}
