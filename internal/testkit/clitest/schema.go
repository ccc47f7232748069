package clitest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	generator "github.com/invopop/jsonschema"
	validator "github.com/santhosh-tekuri/jsonschema/v6"
)

func schemaPath(name string) string { return filepath.Join(Root(), "schemas", name+".schema.json") }

// Schema fails if schemas/NAME.schema.json is not what the type of v generates.
// Under `make schemas` it writes the file instead. adjust adds what struct tags cannot say.
func Schema(t *testing.T, name, title string, v any, adjust ...func(*generator.Schema)) {
	t.Helper()
	schema := (&generator.Reflector{Anonymous: true, ExpandedStruct: true}).Reflect(v)
	schema.Title = title
	for _, f := range adjust {
		f(schema)
	}
	want, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	Generated(t, schemaPath(name), append(want, '\n'))
}

// Generated fails if the file at path does not hold want. Under `make schemas` it writes the file instead.
func Generated(t *testing.T, path string, want []byte) {
	t.Helper()
	if os.Getenv("HFPIPE_TEST_UPDATE") != "" {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has drifted from the code it is generated from; run `make schemas`", path)
	}
}

// Conforms reports why data is not one or more JSON values that fit schemas/NAME.schema.json.
func Conforms(name string, data []byte) error {
	schema, err := validator.NewCompiler().Compile(schemaPath(name))
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for count := 0; ; count++ {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) && count > 0 {
			return nil
		} else if err != nil {
			return err
		}
		if err := schema.Validate(value); err != nil {
			return err
		}
	}
}
