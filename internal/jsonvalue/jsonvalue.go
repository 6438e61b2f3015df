// Package jsonvalue is encoding/json for users' inputs and results, except that it refuses what
// JSON would silently flatten or corrupt. A flattened input would let $200 replay the receipt for
// $20, and a flattened result would replay as a zero value.
//
// Unexported fields beside encoded ones, and fields tagged `json:"-"`, are left out as usual. A
// type with its own MarshalJSON method is trusted.
package jsonvalue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"
)

// Marshal returns the JSON of value, which is the same as that of a pointer to it.
func Marshal(value any) (encoded []byte, err error) {
	if value == nil {
		return []byte("null"), nil
	}
	defer catch(&err, value)

	// encoding/json calls methods with pointer receivers only on what is addressable.
	pointer := reflect.New(reflect.TypeOf(value))
	pointer.Elem().Set(reflect.ValueOf(value))
	if p := inspect(pointer.Elem(), 0); p != nil {
		return nil, p.in(pointer.Type())
	}

	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(pointer.Interface()); err != nil {
		return nil, err
	}
	if !utf8.Valid(buffer.Bytes()) {
		return nil, fmt.Errorf("a json.RawMessage or MarshalJSON method in %T gave invalid UTF-8: use []byte for binary data", value)
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), nil
}

// Unmarshal decodes JSON into what target points to. A number in an interface value becomes a
// float64 as usual, unless that could change it: then it becomes a json.Number.
func Unmarshal(encoded []byte, target any) error {
	return unmarshal(encoded, target, false)
}

func unmarshal(encoded []byte, target any, strict bool) (err error) {
	defer catch(&err, target)

	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(target); err != nil {
		return err
	}
	if rest := encoded[decoder.InputOffset():]; len(bytes.TrimLeft(rest, " \t\r\n")) > 0 {
		return errors.New("there is data after the JSON value")
	}
	restoreFloats(reflect.ValueOf(target))
	return nil
}

// catch turns a panic in a user's method into an error. As a panic it would count as a crash, and
// work that has succeeded would run again.
func catch(err *error, value any) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a method that encodes or decodes %T panicked: %v", value, cause)
	}
}
