package jsonvalue

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"unicode/utf8"
)

// maxDepth ends the walk of a cyclic value. encoding/json decodes nothing deeper either.
const maxDepth = 10000

// inspect walks a value as encoding/json will, and finds what it would lose or fail on.
// Paths in its problems omit the keys of maps, which are users' data.
func inspect(v reflect.Value, depth int) *problem {
	t := v.Type()
	switch {
	case depth >= maxDepth:
		return problemf("it contains itself, or is nested too deeply: tag the field that points back `json:\"-\"`")
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Interface:
		if v.IsNil() {
			return nil
		}
		return inspect(v.Elem(), depth+1)
	}
	if self := receiver(v); self.CanInterface() {
		if self.Type().Implements(jsonMarshaler) {
			return inspectPromotion(v)
		}
		if self.Type().Implements(textMarshaler) {
			if p := inspectText(self); p != nil {
				return p
			}
			return inspectPromotion(v)
		}
	}

	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return unsupported(t)
	case reflect.String:
		return inspectString(v.String())
	case reflect.Float32, reflect.Float64:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return problemf("JSON cannot hold the number %v: use a nil pointer or a string for it", f)
		}
	case reflect.Slice, reflect.Array:
		return inspectList(v, depth+1)
	case reflect.Map:
		return inspectMap(v, depth+1)
	case reflect.Struct:
		return inspectStruct(v, depth+1)
	default:
	}
	return nil
}

// receiver returns the value whose methods encoding/json looks at.
func receiver(v reflect.Value) reflect.Value {
	if v.CanAddr() && v.Kind() != reflect.Pointer {
		return v.Addr()
	}
	return v
}

func inspectString(s string) *problem {
	if utf8.ValidString(s) {
		return nil
	}
	return problemf("the text is not valid UTF-8, and JSON would replace the bad bytes: use []byte for binary data")
}

func inspectText(v reflect.Value) *problem {
	marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](v)
	if !ok || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	text, err := marshaler.MarshalText()
	if err != nil {
		return problemf("MarshalText failed: %v", err)
	}
	return inspectString(string(text))
}

func inspectList(v reflect.Value, depth int) *problem {
	if element := v.Type().Elem(); integer(element) && !marshals(reflect.PointerTo(element)) {
		return nil // above all []byte, which may be long
	}
	for i := range v.Len() {
		if p := inspect(v.Index(i), depth); p != nil {
			return p.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func inspectMap(v reflect.Value, depth int) *problem {
	keyType := v.Type().Key()
	textKeys := keyType.Implements(textMarshaler)
	if !textKeys && !plainKey(keyType) {
		return problemf("%s cannot be a key in JSON: use strings, or give it a MarshalText method", keyType)
	}
	for key, element := range v.Seq2() {
		var p *problem
		if keyType.Kind() == reflect.String {
			p = inspectString(key.String())
		} else if textKeys {
			p = inspectText(key)
		}
		if p != nil {
			return p.under(" (a key)")
		}
		if p := inspect(element, depth); p != nil {
			return p.under("[]")
		}
	}
	return nil
}

func inspectStruct(v reflect.Value, depth int) *problem {
	l := layoutOf(v.Type())
	if p := l.problem(); p != nil {
		return p
	}
	for _, f := range l.fields {
		if value, err := v.FieldByIndexErr(f.Index); err == nil { // else behind a nil pointer
			if p := inspect(value, depth); p != nil {
				return p.under("." + f.Name)
			}
		}
	}
	return nil
}

// inspectPromotion finds a struct like struct{ time.Time; Amount int }, which inherits a method
// that encodes the embedded field alone. Reflection cannot tell an inherited method from the
// struct's own, so this compares what they give.
func inspectPromotion(v reflect.Value) *problem {
	if v.Kind() != reflect.Struct {
		return nil
	}
	t := v.Type()
	for i := range t.NumField() {
		embedded := t.Field(i)
		if !embedded.Anonymous || !embedded.IsExported() || !marshals(receiver(v.Field(i)).Type()) {
			continue
		}
		for _, f := range layoutOf(t).fields {
			value, err := v.FieldByIndexErr(f.Index)
			if err == nil && f.Index[0] != i && !value.IsZero() && sameJSON(v, v.Field(i)) {
				return problemf("it would be lost, because the embedded %s encodes the whole struct: give the embedded field a name", embedded.Type).under("." + f.Name)
			}
		}
	}
	return nil
}

func sameJSON(a, b reflect.Value) bool {
	first, err := json.Marshal(receiver(a).Interface())
	if err != nil {
		return false
	}
	second, err := json.Marshal(receiver(b).Interface())
	return err == nil && bytes.Equal(first, second)
}
