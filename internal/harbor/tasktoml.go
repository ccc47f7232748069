package harbor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
)

// taskConfig is a task.toml.
type taskConfig struct {
	root table
	// steps has one item without a directory or settings, for a task that declares none.
	steps    []step
	problem  string // why it does not parse
	refusals map[*schema]string
}

type step struct {
	dir      string
	settings table
}

// table is TOML as it was typed. Harbor passes unknown keys and converts between types, so no struct describes it.
type table map[string]any

func asTable(value any) table {
	t, _ := value.(map[string]any)
	return t
}

func (t table) table(key string) table { return asTable(t[key]) }

func (t table) text(key string) string {
	text, _ := t[key].(string)
	return text
}

func (t table) list(key string) []any {
	list, _ := t[key].([]any)
	return list
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parseTaskConfig(text []byte) *taskConfig {
	if bytes.HasPrefix(text, []byte(byteOrderMark)) {
		return &taskConfig{problem: "task.toml begins with a byte order mark, which Harbor cannot read; save it as plain UTF-8"}
	}
	if bytes.ContainsRune(text, '\r') { // Harbor reads it as Python reads text, where a lone CR ends a line
		text = []byte(lineEnds.Replace(string(text)))
	}
	if offset, err := screenTOML(text); err != nil {
		return &taskConfig{problem: fmt.Sprintf("%s:%d does not parse: %v", configName, 1+bytes.Count(text[:offset], []byte("\n")), err)}
	}
	var root map[string]any
	if err := toml.Unmarshal(text, &root); err != nil {
		place := configName
		if failed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := failed.Position()
			place = fmt.Sprintf("%s:%d", configName, line)
		}
		return &taskConfig{problem: place + " does not parse: " + strings.TrimPrefix(err.Error(), "toml: ")}
	}
	if _, ok := root["metadata"].(map[string]any); ok {
		delete(root, "metadata") // it is free-form, and often most of the file
	}
	c := &taskConfig{root: root, refusals: make(map[*schema]string, 3)}
	for _, item := range c.root.list("steps") {
		c.steps = append(c.steps, step{path.Join("steps", asTable(item).text("name")), asTable(item)})
	}
	if c.steps == nil {
		c.steps = []step{{}}
	}
	return c
}

// refusal returns why a release would not load the file, or "".
func (c *taskConfig) refusal(r catalog.Release) string {
	if c.problem != "" {
		return c.problem
	}
	s := schemaOf(r)
	problem, checked := c.refusals[s]
	if !checked {
		if m := s.task(map[string]any(c.root)); m != nil {
			problem = m.String()
		}
		c.refusals[s] = problem
	}
	return problem
}

var (
	wholeVariable    = regexp.MustCompile(`^\$\{([^}:]+)(:-.*)?\}$`)
	embeddedVariable = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)
)

// variables returns what Harbor fills in from its own environment. It does not read an [agent.env] table.
func (c *taskConfig) variables(r catalog.Release) []Variable {
	uses := map[string]Variable{}
	read := func(values table, syntax *regexp.Regexp, oracleOnly bool) {
		for key := range values {
			for _, match := range syntax.FindAllStringSubmatch(values.text(key), -1) {
				use := Variable{match[1], match[2] != "", oracleOnly}
				if other, seen := uses[use.Name]; !seen || use.urgency() > other.urgency() {
					uses[use.Name] = use
				}
			}
		}
	}
	read(c.root.table("environment").table("env"), wholeVariable, false)
	read(c.root.table("solution").table("env"), wholeVariable, true)
	for _, s := range append([]step{{settings: c.root}}, c.steps...) {
		verifier := s.settings.table("verifier")
		read(verifier.table("env"), wholeVariable, false)
		read(verifier.table("environment").table("env"), wholeVariable, false)
	}
	for _, server := range c.root.table("environment").list("mcp_servers") {
		if r.Since(25) {
			read(asTable(server).table("headers"), embeddedVariable, false)
		}
	}
	if len(uses) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(uses), func(a, b Variable) int { return cmp.Compare(a.Name, b.Name) })
}

// urgency ranks the uses of one variable by how surely a run needs a value for it.
func (v Variable) urgency() (rank int) {
	if !v.HasDefault {
		rank += 2
	}
	if !v.OracleOnly {
		rank++
	}
	return rank
}
