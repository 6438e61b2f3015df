package idemmcp

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// anyJSON is spelled out because an empty schema is sent as true, which older clients refuse.
var anyJSON = []string{"null", "boolean", "number", "string", "array", "object"}

// inferSchemas follows the rules of mcp.AddTool, and mends what clients would refuse.
func inferSchemas[In, Out any](t *mcp.Tool) error {
	anyType := reflect.TypeFor[any]()
	if in := reflect.TypeFor[In](); t.InputSchema == nil && in == anyType {
		t.InputSchema = &jsonschema.Schema{Type: "object"}
	} else if t.InputSchema == nil {
		schema, err := jsonschema.ForType(indirect(in), nil)
		if err != nil {
			return fmt.Errorf("inferring its input schema: %w", err)
		}
		for _, property := range schema.Properties {
			if property.Type == "" && property.Types == nil {
				property.Types = anyJSON
			}
		}
		t.InputSchema = schema
	}
	if out := reflect.TypeFor[Out](); t.OutputSchema == nil && out != anyType {
		schema, err := jsonschema.ForType(indirect(out), nil)
		if err != nil {
			return fmt.Errorf("inferring its output schema: %w", err)
		}
		fitEncoding(schema, indirect(out))
		t.OutputSchema = schema
	}
	return nil
}

// fitEncoding changes an inferred schema where it describes t's form in Go and not its JSON.
func fitEncoding(s *jsonschema.Schema, t reflect.Type) {
	nullable := t.Kind() == reflect.Pointer
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	textMarshaler := reflect.TypeFor[encoding.TextMarshaler]()
	switch pointer := reflect.PointerTo(t); {
	case t == reflect.TypeFor[time.Time]():
	case t == reflect.TypeFor[json.Number]():
		retype(s, nullable, "number")
	case t.Kind() == reflect.Interface, pointer.Implements(reflect.TypeFor[json.Marshaler]()):
		retype(s, false, anyJSON...)
	case t.Implements(textMarshaler):
		retype(s, nullable, "string")
	case pointer.Implements(textMarshaler): // which is called only where the value has an address
		retype(s, false, anyJSON...)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8: // base64, unless its bytes encode themselves
		retype(s, true, "string", "array")
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		fitEncoding(s.Items, t.Elem())
	case t.Kind() == reflect.Map:
		fitEncoding(s.AdditionalProperties, t.Elem())
	case t.Kind() == reflect.Struct:
		fitFields(s, t)
	}
}

func fitFields(s *jsonschema.Schema, t reflect.Type) {
	named := map[string][]reflect.StructField{}
	for _, f := range reflect.VisibleFields(t) {
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		switch {
		case f.Anonymous && (name != "" || f.Type.Kind() != reflect.Struct):
			s.Required, s.AdditionalProperties = nil, nil // its fields are not always the struct's
		case !f.Anonymous && f.IsExported() && tag != "-":
			name = cmp.Or(name, f.Name)
			named[name] = append(named[name], f)
		}
	}
	for name, property := range s.Properties {
		if fields := named[name]; len(fields) == 1 && !quoted(fields[0]) {
			fitEncoding(property, fields[0].Type)
		} else {
			retype(property, false, anyJSON...)
		}
	}
}

func quoted(f reflect.StructField) bool {
	return slices.Contains(strings.Split(f.Tag.Get("json"), ",")[1:], "string")
}

func retype(s *jsonschema.Schema, nullable bool, types ...string) {
	if nullable {
		types = append([]string{"null"}, types...)
	}
	*s = jsonschema.Schema{Description: s.Description, Types: types}
	if len(types) == 1 {
		s.Type, s.Types = types[0], nil
	}
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
