// Package result is the stored form of what a Go function returned.
//
// The first byte names the kind:
//
//	1  a value, as JSON
//	2  a FinalError: the length of its code as a uvarint, the code, and the message
//	3  why the value could not be encoded, as text
package result

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/pgidem/pgidem/internal/jsonvalue"
)

const (
	kindValue       = 1
	kindFinal       = 2
	kindUnencodable = 3

	// maxBytes is far above real use.
	maxBytes = 64 << 20
)

// ErrUnencodable is Parse's error for what EncodeFailure stored.
var ErrUnencodable = errors.New("the work was done, but its result could not be encoded")

// FinalError is documented in package idem, which exports it.
type FinalError struct {
	Code    string // for programs: "card_declined"
	Message string // for people
}

func (e *FinalError) Error() string {
	if e.Code == "" || e.Message == "" {
		return e.Code + e.Message
	}
	return e.Code + ": " + e.Message
}

// Is has errors.Is compare by Code, since a replayed error is a new value. Errors without one are
// compared by Message.
func (e *FinalError) Is(target error) bool {
	other, ok := target.(*FinalError)
	return ok && e != nil && other != nil && e.Code == other.Code && (e.Code != "" || e.Message == other.Message)
}

// Encode returns the stored form of a value.
func Encode(value any) ([]byte, error) {
	encoded, err := jsonvalue.Marshal(value)
	if err != nil {
		return nil, err
	}
	if len(encoded) > maxBytes {
		return nil, fmt.Errorf("it has %d bytes as JSON, and the limit is %d MiB: return a reference to it", len(encoded), maxBytes>>20)
	}
	return slices.Insert(encoded, 0, kindValue), nil // in place, as a rule
}

// EncodeJSON returns the stored form of a value that is JSON already.
func EncodeJSON(encoded []byte) []byte { return append([]byte{kindValue}, encoded...) }

// EncodeFinal returns the stored form of a FinalError, whose texts may hold any bytes.
func EncodeFinal(final *FinalError) []byte {
	return append(binary.AppendUvarint([]byte{kindFinal}, uint64(len(final.Code))), final.Code+final.Message...)
}

// EncodeFailure returns what is stored for work that succeeded, but whose value Encode refused.
func EncodeFailure(err error) []byte { return append([]byte{kindUnencodable}, err.Error()...) }

// Parse returns the stored JSON, or else the stored FinalError, or else why there is neither.
func Parse(stored []byte) (json []byte, final *FinalError, err error) {
	if len(stored) > 0 {
		switch kind, rest := stored[0], stored[1:]; kind {
		case kindValue:
			return rest, nil, nil
		case kindUnencodable:
			return nil, nil, fmt.Errorf("%w: %s", ErrUnencodable, rest)
		case kindFinal:
			if length, size := binary.Uvarint(rest); size > 0 && length <= uint64(len(rest[size:])) {
				texts := rest[size:]
				return nil, &FinalError{Code: string(texts[:length]), Message: string(texts[length:])}, nil
			}
		}
	}
	return nil, nil, errors.New("the result is in a format that this version does not know: upgrade pgidem")
}
