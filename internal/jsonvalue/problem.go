package jsonvalue

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// maxSteps keeps the path to a problem in a cyclic value readable.
const maxSteps = 12

// A problem is why a type or value is refused. Its path is collected on the way out of the walk,
// so that good values do not pay for it.
type problem struct {
	steps  []string // innermost first
	reason string
}

func problemf(format string, args ...any) *problem {
	return &problem{reason: fmt.Sprintf(format, args...)}
}

func (p *problem) under(step string) *problem {
	if p != nil {
		p.steps = append(p.steps, step)
	}
	return p
}

// in returns the problem as an error that names its place in root.
func (p *problem) in(root reflect.Type) error {
	slices.Reverse(p.steps)
	if len(p.steps) > maxSteps {
		p.steps = append(p.steps[:maxSteps], "...")
	}
	return fmt.Errorf("%s%s: %s", strings.TrimLeft(root.String(), "*"), strings.Join(p.steps, ""), p.reason)
}

func unsupported(t reflect.Type) *problem {
	return problemf("JSON cannot hold a %s: leave it out, or tag its field `json:\"-\"`", t)
}

func flattened(t reflect.Type) *problem {
	switch pointer := reflect.PointerTo(t); {
	case marshals(pointer):
		return problemf("%s would be encoded as {}, because only a pointer to it has the method that encodes it: use %s", t, pointer)
	case pointer.Implements(reflect.TypeFor[error]()):
		return problemf("the error %s would be encoded as {}: use its message, a string", t)
	}
	return problemf("%s has no field that JSON encodes, so its data would be lost: export its fields, or give it MarshalJSON and UnmarshalJSON methods", t)
}
