package main

import (
	"bytes"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/planning/planreport"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

type output struct {
	Get string `nonempty:"" placeholder:"FIELD" help:"Print one value of the output, raw, and a list one item a line. Dots go deeper: source_lock.source.type."`
}

// print writes each value as a line of JSON, or the field of each that was asked for.
func (o output) print(env *cli.Env, values ...any) error {
	var text []byte
	for _, v := range values {
		line, err := canonical.MarshalLine(v)
		if err == nil && o.Get != "" {
			line, err = jsonfield.Pick(line, o.Get)
		}
		if err != nil {
			return err
		}
		text = append(text, line...)
	}
	return env.Print(text)
}

// reportOutput is the output of a command that also has a form for people.
type reportOutput struct {
	Output output `embed:""`
	Emit   string `enum:"auto,json,report" default:"auto" placeholder:"json|report" help:"The default is a report at a terminal, and JSON anywhere else."`
}

func (o reportOutput) wantsReport(env *cli.Env) bool {
	return o.Output.Get == "" && (o.Emit == "report" || o.Emit == "auto" && cli.IsTerminal(env.Stdout))
}

func (o reportOutput) printPlan(env *cli.Env, p *planreport.Plan) error {
	switch get := o.Output.Get; {
	case o.wantsReport(env):
		return env.Print(p.Report())
	case get != "" && !strings.HasPrefix(get, "run_lock"):
		return o.Output.print(env, p.Brief())
	case get != "":
		value, err := jsonfield.Pick(bytes.Join(p.Line(), nil), get)
		if err != nil {
			return err
		}
		return env.Print(value)
	}
	for _, piece := range p.Line() {
		if err := env.Print(piece); err != nil {
			return err
		}
	}
	return nil
}
