package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/hfpipe/hfpipe/internal/cli/manual"
)

const fieldsIntroduction = `# Manifest fields

[The run manifest](../run-manifest.md) says how they fit together, and [its schema](../../../schemas/run-manifest.schema.json) has every bound.
` + "`[]`" + ` is an item of a list. Where a field has several forms, the fields of all of them are listed.
`

func fieldsPage(root string) (string, error) {
	data, err := os.ReadFile(filepath.Join(root, "schemas", "run-manifest.schema.json"))
	if err != nil {
		return "", err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		return "", err
	}
	text := fieldsIntroduction
	for field := schema.Properties.Oldest(); field != nil; field = field.Next() {
		text += "\n## " + field.Key + "\n\n| Field | Value | Meaning |\n|---|---|---|\n"
		seen := map[string]bool{}
		for _, row := range fieldRows(field.Key, field.Value, slices.Contains(schema.Required, field.Key)) {
			if !seen[row] {
				text, seen[row] = text+row, true
			}
		}
	}
	return text, nil
}

func fieldRows(path string, field *jsonschema.Schema, required bool) []string {
	value := valueOf(field)
	if required {
		value += ", required"
	} else if field.Default != nil {
		value += fmt.Sprintf(", default %v", field.Default)
	}
	return append([]string{manual.MarkdownRow("`"+path+"`", value, field.Description)}, innerRows(path, field)...)
}

func innerRows(path string, schema *jsonschema.Schema) (rows []string) {
	for _, form := range slices.Concat(schema.OneOf, schema.AnyOf) {
		rows = append(rows, innerRows(path, form)...)
	}
	if schema.Items != nil {
		rows = append(rows, innerRows(path+"[]", schema.Items)...)
	}
	if schema.Properties != nil {
		for field := schema.Properties.Oldest(); field != nil; field = field.Next() {
			rows = append(rows, fieldRows(path+"."+field.Key, field.Value, slices.Contains(schema.Required, field.Key))...)
		}
	}
	return rows
}

func valueOf(field *jsonschema.Schema) string {
	var choices []string
	for _, choice := range field.Enum {
		choices = append(choices, fmt.Sprint(choice))
	}
	for _, form := range slices.Concat(field.OneOf, field.AnyOf) {
		choices = append(choices, valueOf(form))
	}
	return cmp.Or(strings.Join(slices.Compact(choices), " or "), field.Type, "any")
}
