package jsonvalue

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
)

var (
	jsonMarshaler   = reflect.TypeFor[json.Marshaler]()
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

	layouts sync.Map // reflect.Type to *layout
)

func marshals(t reflect.Type) bool {
	return t.Implements(jsonMarshaler) || t.Implements(textMarshaler)
}

func unmarshals(t reflect.Type) bool {
	return t.Implements(jsonUnmarshaler) || t.Implements(textUnmarshaler)
}

// A layout is how encoding/json sees a struct that has no method to encode it.
type layout struct {
	fields  []field  // those that are encoded, promoted ones included
	loss    *problem // data that is dropped, although nobody asked for that
	shadows bool     // a field is left out because another has its name
}

type field struct {
	reflect.StructField // Index leads from the outermost struct

	member     string // its name in JSON
	tagged     bool
	unsettable bool // it is behind an embedded pointer to an unexported type
}

func layoutOf(t reflect.Type) *layout {
	if cached, ok := layouts.Load(t); ok {
		return cached.(*layout)
	}
	l := new(layout)
	l.collect([]reflect.Type{t}, nil, false)
	l.dropHidden()
	if l.loss == nil && len(l.fields) == 0 && t.Size() > 0 {
		l.loss = flattened(t)
	}
	layouts.Store(t, l)
	return l
}

// problem returns a copy of the loss, to which the caller may add its path.
func (l *layout) problem() *problem {
	if l.loss == nil {
		return nil
	}
	return &problem{reason: l.loss.reason}
}

// reader returns the field into which a member is decoded, or nil: the one of exactly that name,
// or else the first whose name differs in case alone.
func (l *layout) reader(member string) *field {
	var first *field
	for i := range l.fields {
		switch f := &l.fields[i]; {
		case f.member == member:
			return f
		case strings.EqualFold(f.member, member) && (first == nil || slices.Compare(f.Index, first.Index) < 0):
			first = f
		}
	}
	return first
}

// collect adds the fields of the last struct in chain, each of which embeds the next.
func (l *layout) collect(chain []reflect.Type, index []int, unsettable bool) {
	for f := range chain[len(chain)-1].Fields() {
		inner := indirect(f.Type)
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		if f.Tag.Get("json") == "-" || !f.IsExported() && !embedded {
			continue
		}
		f.Index = slices.Concat(index, f.Index)
		name := tagName(f)
		unsettable := unsettable || !f.IsExported() && f.Type.Kind() == reflect.Pointer
		switch {
		case name != "" || !embedded:
			l.fields = append(l.fields, field{f, cmp.Or(name, f.Name), name != "", unsettable})
		case !slices.Contains(chain, inner):
			before := len(l.fields)
			l.collect(append(chain, inner), f.Index, unsettable)
			if len(l.fields) == before && f.IsExported() && hidesData(inner) {
				l.loss = problemf("the data of the embedded %s would be lost: give the field a name, or tag it `json:\"-\"`", inner)
			}
		}
	}
}

// dropHidden applies the rule of encoding/json for fields of one name: the shallowest wins, then
// the tagged one, and in a tie none does.
func (l *layout) dropHidden() {
	rank := func(f field) int {
		if f.tagged {
			return 2 * len(f.Index)
		}
		return 2*len(f.Index) + 1
	}
	slices.SortStableFunc(l.fields, func(a, b field) int { return rank(a) - rank(b) })
	winners := make(map[string]field)
	l.fields = slices.DeleteFunc(l.fields, func(f field) bool {
		winner, taken := winners[f.member]
		if !taken {
			winners[f.member] = f
		} else if rank(winner) == rank(f) {
			l.loss = problemf("two fields are named %q in JSON, so both would be lost: give them different json tags", f.member)
		}
		l.shadows = l.shadows || taken
		return taken
	})
}

// hidesData reports whether a struct has an unexported field that is more than a lock or a marker.
func hidesData(t reflect.Type) bool {
	if t.PkgPath() == "sync" {
		return false
	}
	for f := range t.Fields() {
		if !f.IsExported() && f.Type.Size() > 0 && f.Tag.Get("json") != "-" {
			return true
		}
	}
	return false
}

// tagName returns the name in a field's tag, if encoding/json accepts it.
func tagName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	for _, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r) {
			return ""
		}
	}
	return name
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// plainKey reports whether JSON can use t as a map's key without a method.
func plainKey(t reflect.Type) bool { return t.Kind() == reflect.String || integer(t) }

func integer(t reflect.Type) bool { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Uintptr }
