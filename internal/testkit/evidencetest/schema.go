package evidencetest

import "github.com/invopop/jsonschema"

// NullableMeans says in a schema what a struct tag cannot: that a mean may be null.
func NullableMeans(s *jsonschema.Schema) {
	s.Definitions["Means"].AdditionalProperties = &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "number"}, {Type: "null"}}}
}
