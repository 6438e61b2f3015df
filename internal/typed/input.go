package typed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pgidem/pgidem/internal/jsonvalue"
	"github.com/pgidem/pgidem/internal/result"
)

// EncodeInput returns the stored form of an operation's input. It refuses one that would not decode.
func EncodeInput[T any](in T) ([]byte, error) {
	stored, err := result.Encode(&in)
	if err != nil {
		return nil, fmt.Errorf("pgidem: the input cannot be stored: %w", err)
	}
	_, err = DecodeInput[T](stored)
	return stored, err
}

// DecodeInput is stricter than the decoding of a result, since work is about to act on the value:
// it also refuses a field that seems to have been renamed.
func DecodeInput[T any](stored []byte) (in T, err error) {
	encoded, _, err := result.Parse(stored)
	if err == nil {
		err = jsonvalue.Decode(encoded, &in)
	}
	if err == nil {
		err = checkNoneRenamed(encoded, &in)
	}
	if err != nil {
		return in, fmt.Errorf("pgidem: the stored input does not fit %v: %w", reflect.TypeFor[T](), err)
	}
	return in, nil
}

func checkNoneRenamed(stored []byte, decoded any) error {
	again, err := jsonvalue.Marshal(decoded)
	if err != nil || bytes.Equal(stored, again) {
		return err
	}
	var before, after any
	_, _ = json.Unmarshal(stored, &before), json.Unmarshal(again, &after) // each has been through JSON already
	return cmp.Or(findRenamed(before, after), jsonvalue.CheckOmitted(stored, reflect.TypeOf(decoded)))
}

// findRenamed looks for an object that has lost a member with a value, and gained one without.
func findRenamed(before, after any) error {
	if list, ok := before.([]any); ok {
		again, _ := after.([]any)
		for i := range min(len(list), len(again)) {
			if err := findRenamed(list[i], again[i]); err != nil {
				return err
			}
		}
		return nil
	}
	old, _ := before.(map[string]any)
	now, _ := after.(map[string]any)
	lost, gained := onlyIn(old, now), onlyIn(now, old)
	lost = slices.DeleteFunc(lost, func(name string) bool { return isZero(old[name]) })
	gained = slices.DeleteFunc(gained, func(name string) bool { return !isZero(now[name]) })
	if len(lost) > 0 && len(gained) > 0 {
		return fmt.Errorf("nothing reads %q, and nothing fills %q: read the old name with an UnmarshalJSON method", lost, gained)
	}
	for name, value := range old {
		if err := findRenamed(value, now[name]); err != nil {
			return err
		}
	}
	return nil
}

func onlyIn(object, other map[string]any) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(object)), func(name string) bool {
		_, shared := other[name]
		return shared
	})
}

func isZero(value any) bool {
	if object, ok := value.(map[string]any); ok {
		return !slices.ContainsFunc(slices.Collect(maps.Values(object)), func(member any) bool { return !isZero(member) })
	}
	return value == nil || reflect.ValueOf(value).IsZero()
}
