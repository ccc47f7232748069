package manifest

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// schemaWriter turns the rule tags into a JSON Schema, with the comments of the fields as descriptions.
// It describes the usual spelling of each value, which is what an editor should suggest.
type schemaWriter struct{ comments map[string]string }

func (w schemaWriter) of(t reflect.Type, rule strictyaml.Rule) *jsonschema.Schema {
	s := &jsonschema.Schema{Minimum: json.Number(rule.Min), Maximum: json.Number(rule.Max), ExclusiveMinimum: json.Number(rule.Above)}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[strictyaml.Object]():
		s.Type = "object"
	case t == reflect.TypeFor[strictyaml.Decimal]():
		written := &jsonschema.Schema{Type: "string", Pattern: `^[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$`}
		if s.Type = "number"; rule.Quoted {
			return written
		}
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{written, s}}
	case kind == reflect.Pointer:
		return w.of(t.Elem(), rule)
	case kind == reflect.Struct:
		return w.object(t)
	case kind == reflect.Slice:
		s = &jsonschema.Schema{Type: "array", Items: w.of(t.Elem(), strictyaml.Rule{Form: rule.Form}), UniqueItems: rule.Unique}
		if rule.Min != "" {
			s.MinItems = new(uint64(1))
		}
	case kind == reflect.Map:
		s.Type, s.AdditionalProperties = "object", w.of(t.Elem(), strictyaml.Rule{Form: rule.Form})
	case kind == reflect.String:
		s.Type = "string"
		for _, value := range rule.Enum {
			s.Enum = append(s.Enum, value)
		}
		if form, ok := forms[rule.Form]; ok {
			s.Pattern = form.Pattern.String()
		}
	case kind == reflect.Bool:
		s.Type = "boolean"
	case kind == reflect.Float64:
		s.Type = "number"
	default:
		s.Type, s.Minimum = "integer", cmp.Or(s.Minimum, "1")
	}
	if rule.Default != "" {
		s.Default = map[string]any{"string": rule.Default, "array": []string{rule.Default}, "integer": json.Number(rule.Default), "number": json.Number(rule.Default)}[s.Type]
	}
	return s
}

// undescribed returns the fields below s that have no description, from which the reference is generated.
func undescribed(s *jsonschema.Schema, path string) (fields []string) {
	if s == nil {
		return nil
	}
	for _, inner := range slices.Concat(s.AnyOf, s.OneOf, []*jsonschema.Schema{s.Items}) {
		fields = append(fields, undescribed(inner, path)...)
	}
	for pair := s.Properties.Oldest(); pair != nil; pair = pair.Next() {
		if pair.Value.Description == "" {
			fields = append(fields, path+pair.Key)
		}
		fields = append(fields, undescribed(pair.Value, path+pair.Key+".")...)
	}
	return fields
}

func (w schemaWriter) object(t reflect.Type) *jsonschema.Schema {
	name := t.PkgPath() + "." + t.Name()
	if _, isUnion := reflect.New(t).Interface().(strictyaml.Union); isUnion {
		union := &jsonschema.Schema{}
		for variant := range t.Fields() {
			union.OneOf = append(union.OneOf, w.object(variant.Type.Elem()))
		}
		return union
	}
	s := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), AdditionalProperties: jsonschema.FalseSchema}
	s.Description = strings.Replace(w.comments[name], t.Name(), "This", 1)
	whole := s
	for _, rule := range strictyaml.Rules(t) {
		field := w.of(rule.Field.Type, rule)
		if rule.Shorthand {
			whole = &jsonschema.Schema{AnyOf: []*jsonschema.Schema{w.of(rule.Field.Type, rule), s}, Description: s.Description}
		}
		owner := t
		if len(rule.Field.Index) > 1 {
			owner = t.Field(rule.Field.Index[0]).Type
		}
		field.Description = cmp.Or(w.comments[owner.PkgPath()+"."+owner.Name()+"."+rule.Field.Name], field.Description)
		if s.Properties.Set(rule.Key, field); rule.Required {
			s.Required = append(s.Required, rule.Key)
		}
	}
	return whole
}

func TestSchemas(t *testing.T) {
	var reflector jsonschema.Reflector
	if err := reflector.AddGoComments(reflect.TypeFor[Manifest]().PkgPath(), "."); err != nil {
		t.Fatal(err)
	}
	clitest.Schema(t, "run-manifest", "", &struct{}{}, func(s *jsonschema.Schema) {
		*s = *schemaWriter{reflector.CommentMap}.object(reflect.TypeFor[Manifest]())
		s.Version, s.Title = jsonschema.Version, "Run manifest"
		equal(t, "fields without a description", undescribed(s, ""), []string(nil))
	})

	conforms := func(text []byte) error {
		var value any
		if err := yaml.Unmarshal(text, &value); err != nil {
			return err
		}
		asJSON, _ := json.Marshal(value)
		return clitest.Conforms("run-manifest", asJSON)
	}
	for name := range rules {
		expect(t, conforms(sample.Edit(name)))
	}
	expect(t, conforms(sample.Edit(sample.Package, servingProfile, "execution.environment: docker")))
	expect(t, conforms(sample.Edit(sample.Oracle, "matrix: {models: [openai/m], agents: [codex, {import_path: 'a:B', source: c, max_timeout_sec: 5}]}")))
	for _, edit := range []string{"kind", "colour: red", "execution.attempts: 0", "benchmark.source.revision: x", "metadata.name: A", "matrix.deployments.0.region: x"} {
		if conforms(sample.Edit(sample.Provider, edit)) == nil {
			t.Errorf("the schema admits %q", edit)
		}
	}
}
