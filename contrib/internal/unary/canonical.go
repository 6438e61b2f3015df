package unary

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// maxDepth is the limit of protobuf's C++ and Java parsers. It bounds the time that a request can
// cost, since each byte is copied once for every message around it.
const maxDepth = 100

var errTooDeep = fmt.Errorf("the request nests more than %d messages: flatten it", maxDepth)

// An encoder writes the one encoding of a message that its fingerprint is taken of. That is frozen,
// so it cannot be left to proto.Marshal, whose deterministic mode may change with any release.
//
// It is the wire format with fields in order of their numbers, map entries in order of their bytes,
// and the content of an Any encoded likewise. Unknown fields take their place by number, so a
// server that knows a new field mostly agrees with one that does not yet.
type encoder struct {
	depth int
	err   error
}

func canonical(m protoreflect.Message) ([]byte, error) {
	var e encoder
	encoded := e.message(m)
	return encoded, e.err
}

type encodedField struct {
	number protowire.Number
	wire   []byte
}

func (e *encoder) message(m protoreflect.Message) []byte {
	if e.depth == maxDepth {
		e.err = errTooDeep
		return nil
	}
	e.depth++
	defer func() { e.depth-- }()

	var fields []encodedField
	e.withCanonicalContent(m).Range(func(fd protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		fields = append(fields, encodedField{fd.Number(), e.field(fd, v)})
		return e.err == nil
	})
	for unknown := []byte(m.GetUnknown()); len(unknown) > 0; {
		number, _, n := protowire.ConsumeField(unknown)
		if n < 0 {
			n = len(unknown)
		}
		fields, unknown = append(fields, encodedField{number, unknown[:n]}), unknown[n:]
	}
	slices.SortStableFunc(fields, func(a, b encodedField) int { return cmp.Compare(a.number, b.number) })
	var wire []byte
	for _, field := range fields {
		wire = append(wire, field.wire...)
	}
	return wire
}

// withCanonicalContent encodes an Any's content anew, because clients pack it anew for each try.
// Content that this program cannot decode counts byte for byte.
func (e *encoder) withCanonicalContent(m protoreflect.Message) protoreflect.Message {
	packed, ok := m.Interface().(*anypb.Any)
	if !ok {
		return m
	}
	content, err := packed.UnmarshalNew()
	if err != nil {
		return m
	}
	return (&anypb.Any{TypeUrl: packed.GetTypeUrl(), Value: e.message(content.ProtoReflect())}).ProtoReflect()
}

func (e *encoder) field(fd protoreflect.FieldDescriptor, v protoreflect.Value) []byte {
	switch {
	case fd.IsMap():
		var entries [][]byte
		v.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
			entry := e.appendValue(e.appendValue(nil, fd.MapKey(), key.Value()), fd.MapValue(), value)
			entries = append(entries, appendDelimited(nil, fd, entry))
			return true
		})
		slices.SortFunc(entries, bytes.Compare)
		return slices.Concat(entries...)
	case fd.IsPacked():
		var packed []byte
		for i := range v.List().Len() {
			packed, _ = appendNumber(packed, fd.Kind(), v.List().Get(i))
		}
		return appendDelimited(nil, fd, packed)
	case fd.IsList():
		var wire []byte
		for i := range v.List().Len() {
			wire = e.appendValue(wire, fd, v.List().Get(i))
		}
		return wire
	default:
		return e.appendValue(nil, fd, v)
	}
}

func (e *encoder) appendValue(wire []byte, fd protoreflect.FieldDescriptor, v protoreflect.Value) []byte {
	switch fd.Kind() {
	case protoreflect.StringKind:
		return appendDelimited(wire, fd, []byte(v.String()))
	case protoreflect.BytesKind:
		return appendDelimited(wire, fd, v.Bytes())
	case protoreflect.MessageKind:
		return appendDelimited(wire, fd, e.message(v.Message()))
	case protoreflect.GroupKind:
		wire = protowire.AppendTag(wire, fd.Number(), protowire.StartGroupType)
		return protowire.AppendGroup(wire, fd.Number(), e.message(v.Message()))
	default:
		number, wireType := appendNumber(nil, fd.Kind(), v)
		return append(protowire.AppendTag(wire, fd.Number(), wireType), number...)
	}
}

func appendDelimited(wire []byte, fd protoreflect.FieldDescriptor, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(wire, fd.Number(), protowire.BytesType), content)
}

//nolint:gosec // the wire format defines these conversions
func appendNumber(wire []byte, kind protoreflect.Kind, v protoreflect.Value) ([]byte, protowire.Type) {
	switch kind {
	case protoreflect.BoolKind:
		return protowire.AppendVarint(wire, protowire.EncodeBool(v.Bool())), protowire.VarintType
	case protoreflect.EnumKind:
		return protowire.AppendVarint(wire, uint64(v.Enum())), protowire.VarintType
	case protoreflect.Int32Kind, protoreflect.Int64Kind:
		return protowire.AppendVarint(wire, uint64(v.Int())), protowire.VarintType
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return protowire.AppendVarint(wire, protowire.EncodeZigZag(v.Int())), protowire.VarintType
	case protoreflect.Fixed32Kind:
		return protowire.AppendFixed32(wire, uint32(v.Uint())), protowire.Fixed32Type
	case protoreflect.Sfixed32Kind:
		return protowire.AppendFixed32(wire, uint32(v.Int())), protowire.Fixed32Type
	case protoreflect.FloatKind:
		return protowire.AppendFixed32(wire, math.Float32bits(float32(v.Float()))), protowire.Fixed32Type
	case protoreflect.Fixed64Kind:
		return protowire.AppendFixed64(wire, v.Uint()), protowire.Fixed64Type
	case protoreflect.Sfixed64Kind:
		return protowire.AppendFixed64(wire, uint64(v.Int())), protowire.Fixed64Type
	case protoreflect.DoubleKind:
		return protowire.AppendFixed64(wire, math.Float64bits(v.Float())), protowire.Fixed64Type
	default: // uint32 and uint64
		return protowire.AppendVarint(wire, v.Uint()), protowire.VarintType
	}
}
