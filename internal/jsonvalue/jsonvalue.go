// Package jsonvalue is JSON for users' inputs and results. It refuses what JSON would silently lose:
// an input without its amount would let $200 replay the receipt for $20, and a result without it
// would replay as zero.
//
// encoding/json writes the bytes, because fingerprints are made of them and must never change.
// Fields tagged `json:"-"` are left out, and a type with its own MarshalJSON method is trusted.
package jsonvalue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"reflect"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// maxDepth ends the walk of a cyclic value. No deeper JSON can be decoded either.
const maxDepth = 10000

// A Result is a value that work has returned, of a type that has passed Check. The work is done, so
// Marshal refuses as little of it as it can: bytes that are not UTF-8 become U+FFFD.
type Result struct{ Value any }

// Marshal returns the JSON of value, which is the same as that of a pointer to it. Unless the value
// is a Result, it refuses one that its JSON would not tell from another.
func Marshal(value any) (_ []byte, err error) {
	exact := true
	if result, ok := value.(Result); ok {
		value, exact = result.Value, false
	}
	if value == nil {
		return []byte("null"), nil
	}
	defer catch(&err, value)

	// encoding/json calls methods with pointer receivers only on what is addressable.
	pointer := reflect.New(reflect.TypeOf(value))
	pointer.Elem().Set(reflect.ValueOf(value))
	if p := inspect(pointer, exact, 0); p != nil {
		return nil, p.in(pointer.Type())
	}

	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(pointer.Interface()); err != nil {
		return nil, err
	}
	encoded := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
	if utf8.Valid(encoded) && !bytes.Contains(encoded, []byte(`\ufffd`)) && !bytes.Contains(encoded, []byte("\ufffd")) {
		return encoded, nil
	}

	// A U+FFFD stands for bad bytes, or was given as it is. json/v2 can tell which, and where.
	strict := jsontext.NewEncoder(io.Discard, jsonv1.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false))
	if exact && jsonv2.MarshalEncode(strict, pointer.Interface()) != nil {
		return nil, fmt.Errorf("%T has text that is not valid UTF-8 at %q: use []byte for binary data, or strings.ToValidUTF8", value, strict.StackPointer())
	}
	return bytes.ToValidUTF8(encoded, []byte("\ufffd")), nil
}

// inspect walks a value as encoding/json will, and finds what that would lose or fail on. Unless it
// is exact, it lets a struct lose some of its fields.
func inspect(v reflect.Value, exact bool, depth int) *problem {
	if !v.IsValid() { // behind a nil
		return nil
	}
	s := shapeOf(v.Type())
	switch kind := v.Kind(); {
	case depth >= maxDepth:
		return problemf("it contains itself, or is nested too deeply: tag the field that points back `json:\"-\"`")
	case kind == reflect.Pointer, kind == reflect.Interface:
		return inspect(v.Elem(), exact, depth+1)
	case s.encodes(v.CanAddr()):
		return s.unwritten
	case s.unusable != nil:
		return s.unusable
	case s.hidden != nil && exact:
		return s.hidden
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return problemf("JSON cannot hold the number %v: use a nil pointer or a string for it", v.Float())
	case kind == reflect.Map, (kind == reflect.Slice || kind == reflect.Array) && !integer(v.Type().Elem()):
		return inspectElements(v, exact, depth)
	}
	for _, f := range s.fields {
		value, _ := v.FieldByIndexErr(f.Index)
		if p := inspect(value, exact, depth+1); p != nil {
			return p.under("." + f.Name)
		}
	}
	return nil
}

// inspectElements is a function of its own, since a loop over an iterator moves the variables around it to the heap.
func inspectElements(v reflect.Value, exact bool, depth int) *problem {
	for _, element := range v.Seq2() {
		if p := inspect(element, exact, depth+1); p != nil {
			return p.under("[]")
		}
	}
	return nil
}

// catch turns a panic in a user's method into an error. As a panic it would count as a crash, and
// work that has succeeded would run again.
func catch(err *error, value any) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a method that encodes or decodes %T panicked: %v", value, cause)
	}
}
