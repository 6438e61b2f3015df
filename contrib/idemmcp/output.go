package idemmcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemagent"
)

// anyOutputSince is the first protocol version whose structured content need not be an object.
const anyOutputSince = "2026-07-28"

// An output turns a tool's values into results that agree with the schema that it lists.
type output struct {
	listed bool                 // there is a schema
	object bool                 // which every protocol version can list
	schema *jsonschema.Resolved // nil if there is none, or none that can be checked here
}

func newOutput(outputSchema any) (output, error) {
	if outputSchema == nil {
		return output{}, nil
	}
	var schema jsonschema.Schema
	if err := remarshal(outputSchema, &schema); err != nil {
		return output{}, err
	}
	// Clients may know a draft, a remote reference or a pattern that the validator does not.
	o := output{listed: true, object: schema.Type == "object"}
	if draft, err := (&jsonschema.Schema{Schema: schema.Schema}).Resolve(nil); err == nil && draft.Validate(nil) == nil {
		o.schema, _ = schema.Resolve(nil)
	}
	return o, nil
}

// result answers a client of the protocol version with what pointer points to.
func (o output) result(pointer any, version string) *mcp.CallToolResult {
	switch v := reflect.ValueOf(pointer).Elem(); {
	case v.Kind() == reflect.Pointer && v.IsNil():
		v.Set(reflect.New(v.Type().Elem()))
	case v.Kind() == reflect.Map && v.IsNil():
		v.Set(reflect.MakeMap(v.Type()))
	}
	encoded, err := json.Marshal(pointer)
	if err != nil {
		return failure(fmt.Errorf("%w: %w", idem.ErrUnreadable, err), idemagent.Explain(idem.ErrUnreadable))
	}
	if encoded, err = o.conform(encoded); err != nil {
		// A client would refuse it, in words that do not say that the work was done.
		return failure(fmt.Errorf("idemmcp: the result breaks the output schema: %w", err), fmt.Sprintf(adviceOffSchema, encoded))
	}
	result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(encoded)}}}
	if encoded[0] == '{' || version >= anyOutputSince && (o.listed || string(encoded) != "null") {
		result.StructuredContent = json.RawMessage(encoded)
	}
	return result
}

// conform mends nil maps, for which a schema has no room, and reports what else breaks the schema.
func (o output) conform(encoded []byte) ([]byte, error) {
	if o.validate(encoded) == nil {
		return encoded, nil
	}
	var value any
	if err := unmarshalExact(encoded, &value); err != nil {
		return encoded, err
	}
	filled, err := json.Marshal(fillObjects(value, o.schema.Schema()))
	if err != nil {
		return encoded, err
	}
	return filled, o.validate(filled)
}

// fillObjects puts an empty object for each null where s wants an object.
func fillObjects(value any, s *jsonschema.Schema) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case nil:
		if s.Type == "object" {
			return struct{}{}
		}
	case []any:
		for i := range value {
			value[i] = fillObjects(value[i], s.Items)
		}
	case map[string]any:
		for name := range value {
			value[name] = fillObjects(value[name], cmp.Or(s.Properties[name], s.AdditionalProperties))
		}
	}
	return value
}

func (o output) validate(encoded []byte) error {
	var value any
	if o.schema == nil || json.Unmarshal(encoded, &value) != nil { // a number can be too large for the validator
		return nil
	}
	return o.schema.Validate(value)
}

// hideOutputSchema lists tool without its output schema to older clients, which refuse the whole
// list over a schema that is not an object's.
func hideOutputSchema(tool *mcp.Tool) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			asked, _ := req.(*mcp.ListToolsRequest)
			list, _ := result.(*mcp.ListToolsResult)
			if asked == nil || list == nil || asked.ProtocolVersion() >= anyOutputSince {
				return result, err
			}
			older := *list
			older.Tools = slices.Clone(list.Tools)
			for i, listed := range list.Tools {
				if listed.Name == tool.Name && reflect.DeepEqual(listed.OutputSchema, tool.OutputSchema) {
					older.Tools[i] = new(*listed)
					older.Tools[i].OutputSchema = nil
				}
			}
			return &older, err
		}
	}
}
