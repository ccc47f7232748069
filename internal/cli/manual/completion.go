package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/text/shell"
)

// Completion returns the script for the shell of that name: bash, zsh or fish. It knows no other.
func Completion(name string, app *kong.Application) (script string, known bool) {
	write, known := map[string]func(command) string{"bash": bash, "zsh": zsh, "fish": fish}[name]
	if !known {
		return "", false
	}
	return write(describe(app.Node)), true
}

func function(c command) string { return "_" + strings.ReplaceAll(c.name, "-", "_") }

// bashScript runs in bash 3.2, which lacks compopt. An empty reply falls back to the names of files.
const bashScript = `%[2]s() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command='' words='' i
	COMPREPLY=()
	[ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	[ "$word" != = ] || word=''
	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		--) return ;;
%[3]s		esac
	done
	case "$command $previous" in
%[4]s	esac
	while read -r i; do COMPREPLY+=("$i"); done < <(compgen -W "$words" -- "$word")
}
complete -o default -F %[2]s %[1]s
`

func bash(c command) string {
	var recognize string
	if len(c.commands) > 0 {
		recognize = fmt.Sprintf("\t\t%s) command=${command:-${COMP_WORDS[i]}} ;;\n", strings.Join(c.commandNames(), " | "))
	}
	var cases strings.Builder
	for _, sub := range c.commands {
		operands := "''"
		if sub.takesRunID() {
			operands = "$(" + listRunIDs + ")"
		}
		bashCases(&cases, sub.name, slices.Concat(c.flags, sub.flags), operands)
	}
	bashCases(&cases, "", c.bareFlags(), shell.Quote(strings.Join(c.commandNames(), " ")))
	return fmt.Sprintf(bashScript, c.name, function(c), recognize, cases.String())
}

func bashCases(out *strings.Builder, name string, flags []flag, operands string) {
	var all []string
	for _, f := range flags {
		all = append(all, f.long)
		action := "compopt +o default 2>/dev/null"
		if len(f.choices) > 0 {
			action = "words='" + strings.Join(f.choices, " ") + "'"
		} else if f.takesPath() {
			action = "return"
		}
		if f.value != "" {
			fmt.Fprintf(out, "\t'%s %s') %s ;;\n", name, strings.Join(f.names(), "' | '"+name+" "), action)
		}
	}
	fmt.Fprintf(out, "\t'%s '*) case $word in -*) words='%s' ;; *) words=%s ;; esac ;;\n", name, strings.Join(all, " "), operands)
}

// zshScript works from a folder of $fpath, and when it is sourced.
const zshScript = `#compdef %[1]s
%[2]s() {
	local -a commands=(%[3]s)
	local command=${${${words[2,CURRENT-1]}:*commands}[1]} state
	case $command in
%[4]s	esac
}
if [[ $funcstack[1] == _%[1]s ]]; then %[2]s "$@"; else compdef %[2]s %[1]s; fi
`

func zsh(c command) string {
	var cases strings.Builder
	operands := "'*:file:_files'"
	var menu []string
	for _, sub := range c.commands {
		own := operands
		if sub.takesRunID() {
			own = "'1:command:' '2:run id:{compadd -- $(" + listRunIDs + ")}' " + operands
		}
		fmt.Fprintf(&cases, "\t%s) _arguments -S %s%s ;;\n", sub.name, zshFlags(slices.Concat(c.flags, sub.flags)), own)
		menu = append(menu, shell.Quote(sub.name+":"+firstSentence(sub.help)))
	}
	if len(menu) == 0 {
		fmt.Fprintf(&cases, "\t*) _arguments -S %s%s ;;\n", zshFlags(c.flags), operands)
	} else {
		fmt.Fprintf(&cases, "\t*)\n\t\t_arguments -S %s'1: :->command' %s\n\t\tcommands=(%s)\n\t\t[[ $state != command ]] || _describe command commands || _files\n\t\t;;\n",
			zshFlags(c.bareFlags()), operands, strings.Join(menu, " "))
	}
	return fmt.Sprintf(zshScript, c.name, function(c), strings.Join(c.commandNames(), " "), cases.String())
}

func zshFlags(flags []flag) string {
	escape := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	var out strings.Builder
	for _, f := range flags {
		for _, name := range f.names() {
			value := ""
			if f.value != "" {
				name += map[bool]string{true: "=", false: "+"}[name == f.long]
				value = ":" + escape(f.value) + ": "
			}
			if len(f.choices) > 0 {
				value = strings.TrimSpace(value) + "(" + strings.Join(f.choices, " ") + ")"
			} else if f.takesPath() {
				value = strings.TrimSpace(value) + "_files"
			}
			if f.repeats {
				name = "*" + name
			}
			out.WriteString(shell.Quote(name+"["+escape(firstSentence(f.help))+"]"+value) + " \\\n\t\t\t")
		}
	}
	return out.String()
}

func fish(c command) string {
	var out strings.Builder
	quote := func(s string) string { return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(s) + "'" }
	line := func(condition, what, help string) {
		if condition != "" {
			what = "-n " + quote(condition) + " " + what
		}
		fmt.Fprintf(&out, "complete -c %s %s -d %s\n", c.name, what, quote(firstSentence(help)))
	}
	for _, f := range c.flags {
		line("", fishFlag(f), f.help)
	}
	bare := "not __fish_seen_subcommand_from " + strings.Join(c.commandNames(), " ")
	for _, sub := range c.commands {
		line(bare, "-a "+sub.name, sub.help)
		within := "__fish_seen_subcommand_from " + sub.name
		if sub.isDefault {
			within += "; or " + bare
		}
		if sub.takesRunID() {
			line(within, "-f -a '("+listRunIDs+")'", "run")
		}
		for _, f := range sub.flags {
			line(within, fishFlag(f), f.help)
		}
	}
	return out.String()
}

func fishFlag(f flag) string {
	what := "-l " + f.long[2:]
	if f.short != "" {
		what += " -s " + f.short[1:]
	}
	switch {
	case len(f.choices) > 0:
		return what + " -x -a '" + strings.Join(f.choices, " ") + "'"
	case f.takesPath():
		return what + " -r"
	case f.value != "":
		return what + " -x"
	}
	return what
}
