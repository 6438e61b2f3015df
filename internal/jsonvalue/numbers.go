package jsonvalue

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
)

// restoreFloats turns the json.Numbers in a decoded value's interfaces into float64 where that
// changes nothing. Otherwise a caller's m["total"].(float64) would work at first, and panic on a
// replay.
func restoreFloats(v reflect.Value) {
	if !v.IsValid() || !mayHoldInterface(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		if !v.IsNil() && v.CanSet() {
			v.Set(reflect.ValueOf(withFloats(v.Interface())))
		}
	case reflect.Pointer:
		restoreFloats(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			restoreFloats(v.Index(i))
		}
	case reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem() // a map's own elements cannot be set
		for entry := v.MapRange(); entry.Next(); {
			element.SetIterValue(entry)
			restoreFloats(element)
			v.SetMapIndex(entry.Key(), element)
		}
	case reflect.Struct:
		for _, f := range layoutOf(v.Type()).fields {
			if value, err := v.FieldByIndexErr(f.Index); err == nil {
				restoreFloats(value)
			}
		}
	default:
	}
}

// mayHoldInterface is false for scalars, and for types that decode themselves.
func mayHoldInterface(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map:
		return !plainKey(t.Elem()) && !unmarshals(reflect.PointerTo(t))
	case reflect.Interface, reflect.Pointer, reflect.Struct:
		return !unmarshals(reflect.PointerTo(t))
	default:
		return false
	}
}

func withFloats(value any) any {
	switch value := value.(type) {
	case json.Number:
		if f, ok := exactFloat(value); ok {
			return f
		}
	case []any:
		for i, element := range value {
			value[i] = withFloats(element)
		}
	case map[string]any:
		for name, element := range value {
			value[name] = withFloats(element)
		}
	}
	return value
}

func exactFloat(n json.Number) (float64, bool) {
	f, err := n.Float64()
	if err != nil {
		return 0, false
	}
	if !strings.ContainsAny(string(n), ".eE") {
		return f, math.Abs(f) < 1<<53
	}
	again, err := json.Marshal(f)
	return f, err == nil && string(again) == string(n)
}
