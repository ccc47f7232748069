package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Markdown returns a program's section of the reference manual, without the flags named like one in shared.
func Markdown(app *kong.Application, shared []*kong.Flag) string {
	c := describe(app.Node)
	c.flags = slices.DeleteFunc(c.flags, func(f flag) bool {
		return slices.ContainsFunc(shared, func(s *kong.Flag) bool { return "--"+s.Name == f.long })
	})
	var out strings.Builder
	section(&out, "## "+c.name, c)
	for _, sub := range c.commands {
		section(&out, "### "+c.name+" "+sub.name, sub)
	}
	return out.String()
}

func section(out *strings.Builder, heading string, c command) {
	fmt.Fprintf(out, "\n%s\n\n%s\n", heading, c.help)
	if len(c.operands)+len(c.flags) > 0 {
		out.WriteString("\n| Argument | Meaning |\n|---|---|\n")
	}
	for _, operand := range c.operands {
		out.WriteString(MarkdownRow("`"+operandName(operand)+"`", operand.Help))
	}
	for _, f := range c.flags {
		out.WriteString(MarkdownRow("`"+strings.TrimSpace(strings.Join(f.names(), ", ")+" "+f.value)+"`", f.help))
	}
}

// MarkdownRow returns one line of a table. Cells that are not code are escaped, so that they stay text.
func MarkdownRow(cells ...string) string {
	row := "|"
	for _, cell := range cells {
		if cell = strings.Join(strings.Fields(cell), " "); !strings.HasPrefix(cell, "`") {
			cell = markdownEscaper.Replace(cell)
		}
		row += " " + strings.ReplaceAll(cell, "|", `\|`) + " |"
	}
	return row + "\n"
}

var markdownEscaper = strings.NewReplacer("<", `\<`, "*", `\*`, "[", `\[`, "$", `\$`)
