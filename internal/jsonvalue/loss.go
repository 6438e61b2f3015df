package jsonvalue

import (
	"fmt"
	"reflect"
	"sync"
)

var lossy sync.Map // reflect.Type to bool

// Loss says where and why what value points to would come back changed from Marshal and Unmarshal,
// or returns "" if it would not. A type that both encodes and decodes itself is trusted, and an
// empty slice or map counts as a nil one. Most types can lose nothing, and cost only a look-up.
func Loss(value any) string {
	pointer := reflect.ValueOf(value)
	t := pointer.Type().Elem()
	if !mayLose(t) {
		return ""
	}
	back := reflect.New(t)
	encoded, err := Marshal(value)
	if err == nil {
		err = Unmarshal(encoded, back.Interface())
	}
	if err != nil {
		return err.Error()
	}
	if p := changed(pointer.Elem(), back.Elem()); p != nil {
		return p.in(t).Error()
	}
	return ""
}

func mayLose(t reflect.Type) bool {
	cached, ok := lossy.Load(t)
	if !ok {
		cached = reachesLoss(t, map[reflect.Type]bool{})
		lossy.Store(t, cached)
	}
	return cached.(bool)
}

func reachesLoss(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || trusted(t) {
		return false
	}
	seen[t] = true
	if marshals(reflect.PointerTo(t)) {
		return true // nothing is sure to decode what the method gives
	}
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer:
		return nullable(t.Elem()) || reachesLoss(t.Elem(), seen)
	case reflect.Slice, reflect.Array, reflect.Map:
		return reachesLoss(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if holdsData(f) && (whyLeftOut(f) != "" || reachesLoss(f.Type, seen)) {
				return true
			}
		}
		return layoutOf(t).shadows
	default:
		return false
	}
}

// changed finds the first difference between a value and what came back for it.
func changed(before, after reflect.Value) *problem {
	if trusted(before.Type()) {
		return nil
	}
	switch before.Kind() {
	case reflect.Interface, reflect.Pointer:
		return changedTarget(before, after)
	case reflect.Slice, reflect.Array, reflect.Map:
		return changedElement(before, after)
	case reflect.Struct:
		return changedField(before, after)
	default:
		if before.Comparable() && !before.Equal(after) {
			return problemf("JSON does not bring its value back")
		}
		return nil
	}
}

func changedTarget(before, after reflect.Value) *problem {
	switch {
	case before.IsNil():
		return nil
	case after.IsNil():
		return problemf("the %s in it comes back as nil", before.Elem().Type())
	case before.Elem().Type() != after.Elem().Type():
		return problemf("the %s in an interface comes back as %s: use a concrete type", before.Elem().Type(), after.Elem().Type())
	}
	return changed(before.Elem(), after.Elem())
}

func changedElement(before, after reflect.Value) *problem {
	if before.Len() != after.Len() {
		return problemf("its %d elements come back as %d", before.Len(), after.Len())
	}
	if !mayLose(before.Type()) {
		return nil
	}
	if before.Kind() == reflect.Map {
		for key, element := range before.Seq2() {
			if back := after.MapIndex(key); back.IsValid() { // else the key decodes itself
				if p := changed(element, back); p != nil {
					return p.under("[]")
				}
			}
		}
		return nil
	}
	for i := range before.Len() {
		if p := changed(before.Index(i), after.Index(i)); p != nil {
			return p.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func changedField(before, after reflect.Value) *problem {
	for f, value := range before.Fields() {
		if !holdsData(f) {
			continue
		}
		back := after.FieldByIndex(f.Index)
		if why := whyLeftOut(f); why == "" {
			if p := changed(value, back); p != nil {
				return p.under("." + f.Name)
			}
		} else if !value.IsZero() && back.IsZero() {
			return problemf("%s, so it comes back as zero", why).under("." + f.Name)
		}
	}
	return nil
}

// whyLeftOut returns "" for a field that JSON encodes, or whose fields it promotes.
func whyLeftOut(f reflect.StructField) string {
	switch {
	case f.Tag.Get("json") == "-":
		return "it is tagged `json:\"-\"`"
	case !f.IsExported() && (!f.Anonymous || indirect(f.Type).Kind() != reflect.Struct):
		return "it is unexported"
	}
	return ""
}

// holdsData is false for locks and markers.
func holdsData(f reflect.StructField) bool {
	return f.Type.Size() > 0 && indirect(f.Type).PkgPath() != "sync"
}

func trusted(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return marshals(pointer) && unmarshals(pointer)
}

// nullable reports whether a value of t can be encoded as null, which a pointer to it cannot be
// told from.
func nullable(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map
}
