// Package fingerprint reduces an input to 33 bytes that tell a retry from a reuse of its key: a
// format byte, and a SHA-256.
//
// Fingerprints are stored, and compared by later releases, so what this package hashes is frozen.
// Where it is unsure whether two inputs mean the same, they differ: a wrong mismatch is an error
// that somebody sees, and a wrong match is somebody else's receipt.
package fingerprint

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/pgidem/pgidem/internal/jsonvalue"
)

const format = 1

// A kind is hashed before what it describes, so that inputs of different kinds never collide.
const (
	kindNil       = "nil"
	kindBytes     = "bytes"
	kindJSON      = "json"
	kindRequest   = "request"
	kindForm      = "form"
	kindMultipart = "multipart"
	kindMediaType = "media type"
)

// Value returns the fingerprint of a Go value: of a []byte as it is, and of anything else as
// canonical JSON. It refuses what jsonvalue.Marshal refuses. Nil is an input like any other.
func Value(input any) ([]byte, error) {
	switch input := input.(type) {
	case nil:
		return newDigest(kindNil).fingerprint(), nil
	case []byte:
		return Bytes(input), nil
	}
	encoded, err := jsonvalue.Marshal(input)
	if err != nil {
		return nil, err
	}
	canonical, err := canonicalJSON(encoded)
	if err != nil {
		return nil, fmt.Errorf("the JSON of %T is ambiguous, so pass it as []byte: %w", input, err)
	}
	d := newDigest(kindJSON)
	d.bytes(canonical)
	return d.fingerprint(), nil
}

// Bytes returns the fingerprint of raw bytes.
func Bytes(input []byte) []byte {
	d := newDigest(kindBytes)
	d.bytes(input)
	return d.fingerprint()
}

// Known reports whether a stored fingerprint is in a format that this release makes.
func Known(stored []byte) bool {
	return len(stored) == 1+sha256.Size && stored[0] == format
}

// canonicalJSON overwrites value. Numbers keep their spelling, because RFC 8785 would round
// 9007199254740993 to its neighbour.
func canonicalJSON(value jsontext.Value) ([]byte, error) {
	err := value.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	return value, err
}

// A digest hashes each text after its length and each list after its count, so that no byte can
// move from one part to the next.
type digest struct{ hash hash.Hash }

func newDigest(kind string) digest {
	d := digest{sha256.New()}
	d.text(kind)
	return d
}

func (d digest) count(n int) {
	d.hash.Write(binary.BigEndian.AppendUint64(nil, uint64(n)))
}

func (d digest) bytes(b []byte) {
	d.count(len(b))
	d.hash.Write(b)
}

func (d digest) text(s string) { d.bytes([]byte(s)) }

func (d digest) list(texts []string) {
	d.count(len(texts))
	for _, s := range texts {
		d.text(s)
	}
}

func (d digest) fingerprint() []byte { return d.hash.Sum([]byte{format}) }
