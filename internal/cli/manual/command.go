// Package manual writes a program's man page and shell completions from its flag definitions.
package manual

import (
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// command is a program or one of its subcommands, without what is hidden.
type command struct {
	name, help string
	flags      []flag
	operands   []*kong.Positional
	commands   []command
	isDefault  bool // its name may be left out
}

type flag struct {
	long, short, help string // short may be empty
	value             string // the placeholder; empty for a switch
	choices           []string
	repeats, required bool
}

func describe(node *kong.Node) command {
	c := command{name: node.Name, help: node.Help, operands: node.Positional, isDefault: node.Parent != nil && node.Parent.DefaultCmd == node}
	for _, f := range node.Flags {
		if !f.Hidden {
			c.flags = append(c.flags, describeFlag(f))
		}
	}
	for _, child := range node.Children {
		if !child.Hidden {
			c.commands = append(c.commands, describe(child))
		}
	}
	return c
}

func describeFlag(f *kong.Flag) flag {
	d := flag{long: "--" + f.Name, help: f.Help, repeats: f.IsCumulative(), required: f.Required}
	if f.Short != 0 {
		d.short = "-" + string(f.Short)
	}
	if !f.IsBool() && !f.IsCounter() {
		d.value = strings.TrimSuffix(f.FormatPlaceHolder(), ",...")
	}
	d.choices = strings.FieldsFunc(f.Enum, func(r rune) bool { return r == ',' || r == ' ' })
	if len(d.choices) == 0 && wordChoices.MatchString(d.value) {
		d.choices = strings.Split(d.value, "|")
	}
	return d
}

func (f flag) names() []string {
	if f.short == "" {
		return []string{f.long}
	}
	return []string{f.short, f.long}
}

// What a placeholder tells of a flag's value.
var (
	wordChoices     = regexp.MustCompile(`^[a-z]+(\|[a-z]+)+$`)
	pathPlaceholder = regexp.MustCompile(`FILE|DIR|PATH|LOCK|STORE|BUNDLE|BATCH|MANIFEST`)
)

func (f flag) takesPath() bool { return pathPlaceholder.MatchString(f.value) }

// bareFlags returns the flags that may stand before any subcommand: the program's, and those of its default.
func (c command) bareFlags() []flag {
	if i := slices.IndexFunc(c.commands, func(sub command) bool { return sub.isDefault }); i >= 0 {
		return slices.Concat(c.flags, c.commands[i].flags)
	}
	return c.flags
}

// listRunIDs prints what a shell offers for an operand with the tag complete:"run-id".
const listRunIDs = "hf-launch ids 2>/dev/null"

func (c command) takesRunID() bool {
	return len(c.operands) > 0 && c.operands[0].Tag.Get("complete") == "run-id"
}

func (c command) commandNames() (names []string) {
	for _, sub := range c.commands {
		names = append(names, sub.name)
	}
	return names
}

// firstSentence fits a help text into a menu.
func firstSentence(help string) string {
	sentence, _, _ := strings.Cut(strings.Join(strings.Fields(help), " "), ". ")
	return strings.TrimSuffix(sentence, ".")
}
