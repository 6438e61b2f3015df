package idemmcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	strictjson "github.com/segmentio/encoding/json"
)

// A decoder does to arguments what mcp.AddTool does, except round their numbers to float64.
type decoder[In any] struct {
	schema *jsonschema.Resolved
}

func newDecoder[In any](inputSchema any) (*decoder[In], error) {
	var schema jsonschema.Schema
	if err := remarshal(inputSchema, &schema); err != nil {
		return nil, err
	}
	if schema.Type != "object" {
		return nil, errors.New(`its type must be "object": take the arguments as a struct or a map`)
	}
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	if err != nil {
		return nil, err
	}
	return &decoder[In]{schema: resolved}, nil
}

// decode also returns every argument as canonical JSON, those that In lacks included.
func (d *decoder[In]) decode(raw []byte) (in In, canonical []byte, err error) {
	var exact map[string]any
	if len(raw) > 0 {
		if !json.Valid(raw) {
			return in, nil, errors.New("they are not valid JSON")
		}
		if err := unmarshalExact(raw, &exact); err != nil {
			return in, nil, errors.New("they are not a JSON object")
		}
	}
	if exact == nil {
		exact = map[string]any{}
	}
	if err := d.schema.ApplyDefaults(&exact); err != nil {
		return in, nil, err
	}
	if canonical, err = json.Marshal(trimFractions(exact)); err != nil {
		return in, nil, err
	}

	var rounded map[string]any // the validator takes a json.Number for a string
	if err := json.Unmarshal(canonical, &rounded); err != nil {
		return in, nil, err
	}
	if err := d.schema.Validate(rounded); err != nil {
		return in, nil, err
	}
	err = unmarshalExact(canonical, &in)
	return in, canonical, err
}

// unmarshalExact matches names by case, as the schema does. Otherwise "CENTS" would slip past a
// limit on "cents".
func unmarshalExact[T any](encoded []byte, to *T) error {
	d := strictjson.NewDecoder(bytes.NewReader(encoded))
	d.UseNumber()
	d.DontMatchCaseInsensitiveStructFields()
	return d.Decode(to)
}

// trimFractions rewrites 20.0 as 20, which JSON Schema counts as an integer and Go would not.
func trimFractions(value any) any {
	switch value := value.(type) {
	case json.Number:
		if whole, fraction, ok := strings.Cut(string(value), "."); ok && strings.Trim(fraction, "0") == "" {
			return json.Number(whole)
		}
	case []any:
		for i := range value {
			value[i] = trimFractions(value[i])
		}
	case map[string]any:
		for name := range value {
			value[name] = trimFractions(value[name])
		}
	}
	return value
}
