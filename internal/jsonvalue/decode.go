package jsonvalue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
)

// Decode is Unmarshal for JSON that another version of the program may have saved. It refuses an
// object, at any depth, that has members of which its struct reads none: that struct would be all
// zeros, and pass for what was saved. A struct without fields and a type that decodes itself take
// any object. The target must point to a zero value.
func Decode(encoded []byte, target any) error {
	// Usually the type is the one that was saved, and reads every member.
	strict := json.NewDecoder(bytes.NewReader(encoded))
	strict.DisallowUnknownFields()
	if unmarshal(strict, target) == nil {
		return nil
	}

	pointer := reflect.ValueOf(target)
	if pointer.Kind() == reflect.Pointer && !pointer.IsNil() {
		pointer.Elem().SetZero()
	}
	if err := Unmarshal(encoded, target); err != nil {
		return err
	}
	var saved any
	if err := Unmarshal(encoded, &saved); err != nil {
		return err
	}
	if p := unread(saved, pointer.Type()); p != nil {
		return p.in(pointer.Type())
	}
	return nil
}

// unread finds an object in saved from which t takes nothing.
func unread(saved any, t reflect.Type) *problem {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if unmarshals(reflect.PointerTo(t)) {
		return nil
	}
	list, _ := saved.([]any)
	object, _ := saved.(map[string]any)
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		if t.Kind() == reflect.Array {
			list = list[:min(len(list), t.Len())]
		}
		for i, element := range list {
			if p := unread(element, t.Elem()); p != nil {
				return p.under(fmt.Sprintf("[%d]", i))
			}
		}
	case reflect.Map:
		for _, element := range object {
			if p := unread(element, t.Elem()); p != nil {
				return p.under("[]")
			}
		}
	case reflect.Struct:
		return unreadByStruct(object, t)
	default:
	}
	return nil
}

func unreadByStruct(object map[string]any, t reflect.Type) *problem {
	l, read := layoutOf(t), false
	for member, value := range object {
		if f := l.reader(member); f != nil {
			if p := unread(value, f.Type); p != nil {
				return p.under("." + f.Name)
			}
			read = true
		}
	}
	if read || len(object) == 0 || len(l.fields) == 0 {
		return nil
	}
	// The members are not named: if a map was saved, they are users' data.
	return problemf("it reads no member of the saved object: keep the old names in its json tags, or read them in an UnmarshalJSON method")
}
