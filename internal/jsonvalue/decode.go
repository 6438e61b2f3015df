package jsonvalue

import (
	"fmt"
	"reflect"
)

// Decode is Unmarshal for JSON that another version of the program may have saved. It refuses an
// object, at any depth, that has members of which its struct reads none: that struct would be all
// zeros, and pass for what was saved. A struct without fields and a type that decodes itself take
// any object. The target must point to a zero value.
func Decode(encoded []byte, target any) error {
	// Usually the type is the one that was saved, and reads every member.
	if unmarshal(encoded, target, true) == nil {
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
	if p := checkStructs(saved, pointer.Type(), readsNothing); p != nil {
		return p.in(pointer.Type())
	}
	return nil
}

// A structCheck holds a saved object against the struct that it is decoded into.
type structCheck func(object map[string]any, l *layout) *problem

// checkStructs checks each object in saved that t decodes into a struct.
func checkStructs(saved any, t reflect.Type, check structCheck) *problem {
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
			if p := checkStructs(element, t.Elem(), check); p != nil {
				return p.under(fmt.Sprintf("[%d]", i))
			}
		}
	case reflect.Map:
		for _, element := range object {
			if p := checkStructs(element, t.Elem(), check); p != nil {
				return p.under("[]")
			}
		}
	case reflect.Struct:
		return checkStruct(object, layoutOf(t), check)
	default:
	}
	return nil
}

func checkStruct(object map[string]any, l *layout, check structCheck) *problem {
	if object == nil {
		return nil
	}
	for member, value := range object {
		if f := l.reader(member); f != nil {
			if p := checkStructs(value, f.Type, check); p != nil {
				return p.under("." + f.Name)
			}
		}
	}
	return check(object, l)
}

func readsNothing(object map[string]any, l *layout) *problem {
	for member := range object {
		if l.reader(member) != nil {
			return nil
		}
	}
	if len(object) == 0 || len(l.fields) == 0 {
		return nil
	}
	// The members are not named: if a map was saved, they are users' data.
	return problemf("it reads no member of the saved object: keep the old names in its json tags, or read them in an UnmarshalJSON method")
}
