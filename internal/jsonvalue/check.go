package jsonvalue

import (
	"reflect"
	"sync"
)

var checked sync.Map // reflect.Type to error or nil

// Check refuses a type whose values would not come back from Marshal and Unmarshal. It lets a
// caller refuse a result's type before the work runs. What depends on the value, such as the
// content of an any, is left to Marshal.
func Check(t reflect.Type) error {
	if t == nil {
		return nil
	}
	if cached, ok := checked.Load(t); ok {
		err, _ := cached.(error)
		return err
	}
	var err error
	if p := (checker{}).check(t, true); p != nil {
		err = p.in(t)
	}
	checked.Store(t, err)
	return err
}

// A checker remembers what it has seen, because types may be recursive.
type checker map[visit]bool

type visit struct {
	t           reflect.Type
	addressable bool
}

func (c checker) check(t reflect.Type, addressable bool) *problem {
	if c[visit{t, addressable}] {
		return nil
	}
	c[visit{t, addressable}] = true

	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return c.check(t.Elem(), true)
	case kind == reflect.Interface && t.NumMethod() > 0:
		return problemf("JSON cannot be decoded into the interface %s: use a concrete type, or tag its field `json:\"-\"`", t)
	case marshals(t), addressable && marshals(reflect.PointerTo(t)):
		return checkMarshaler(t)
	}

	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return unsupported(t)
	case reflect.Slice, reflect.Array:
		return c.check(t.Elem(), addressable || t.Kind() == reflect.Slice).under("[]")
	case reflect.Map:
		key := t.Key()
		encodes, decodes := key.Implements(textMarshaler), reflect.PointerTo(key).Implements(textUnmarshaler)
		if ok := key.Kind() == reflect.String || encodes && decodes || integer(key) && !encodes; !ok {
			return problemf("%s cannot be a key in JSON: use strings, or give it MarshalText and UnmarshalText methods", key)
		}
		return c.check(t.Elem(), false).under("[]")
	case reflect.Struct:
		return c.checkStruct(t, addressable)
	default:
		return nil
	}
}

func (c checker) checkStruct(t reflect.Type, addressable bool) *problem {
	l := layoutOf(t)
	if p := l.problem(); p != nil {
		return p
	}
	for _, f := range l.fields {
		if f.unsettable {
			return problemf("JSON cannot be decoded through an embedded pointer to an unexported type: embed it by value").under("." + f.Name)
		}
		if p := c.check(f.Type, addressable || behindPointer(t, f.Index)); p != nil {
			return p.under("." + f.Name)
		}
	}
	return nil
}

// checkMarshaler refuses a type that encodes itself in a form that surely cannot be decoded.
func checkMarshaler(t reflect.Type) *problem {
	switch pointer := reflect.PointerTo(t); {
	case unmarshals(pointer):
	case !pointer.Implements(jsonMarshaler) && t.Kind() != reflect.String:
		return problemf("%s can be encoded but not decoded: give it an UnmarshalText method", t)
	case t.Kind() == reflect.Struct && t.Size() > 0 && len(layoutOf(t).fields) == 0:
		return problemf("%s can be encoded but not decoded: give it an UnmarshalJSON method", t)
	}
	return nil
}

// behindPointer reports whether the field at index is promoted through an embedded pointer.
func behindPointer(t reflect.Type, index []int) bool {
	for _, i := range index[:len(index)-1] {
		if t = t.Field(i).Type; t.Kind() == reflect.Pointer {
			return true
		}
	}
	return false
}
