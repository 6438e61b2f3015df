package jsonvalue

import (
	"reflect"
	"slices"
	"strings"
)

// CheckOmitted looks for a renaming that encoding the value again would not show, because the new
// field is left out while it is empty: a member with a value that nothing reads, beside such a field
// that nothing fills and that could hold the value.
func CheckOmitted(encoded []byte, t reflect.Type) error {
	var saved any
	if err := Unmarshal(encoded, &saved); err != nil {
		return err
	}
	if p := checkStructs(saved, t, renamedToOmitted); p != nil {
		return p.in(t)
	}
	return nil
}

func renamedToOmitted(object map[string]any, l *layout) *problem {
	filled := make(map[*field]bool, len(object))
	var lost []string
	for member := range object {
		if f := l.reader(member); f != nil {
			filled[f] = true
		} else {
			lost = append(lost, member)
		}
	}
	for i := range l.fields {
		f := &l.fields[i]
		if !filled[f] && f.omitsZero() && slices.ContainsFunc(lost, func(member string) bool { return f.couldHold(object[member]) }) {
			return problemf("nothing fills %q, and a saved member that fits it is not read: read the old name with an UnmarshalJSON method", f.member)
		}
	}
	return nil
}

func (f *field) omitsZero() bool {
	options := strings.Split(f.Tag.Get("json"), ",")[1:]
	return slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
}

// couldHold reports whether value would decode into the field, and leave it other than zero.
func (f *field) couldHold(value any) bool {
	encoded, err := Marshal(value)
	target := reflect.New(f.Type)
	return err == nil && Unmarshal(encoded, target.Interface()) == nil && !target.Elem().IsZero()
}
