// Package fingerprint reduces an input to 33 bytes that tell a retry from a reuse of its key: a
// format byte, and a SHA-256.
//
// Fingerprints are stored, and compared by later releases, so what this package hashes is frozen.
// Where it is unsure whether two inputs mean the same, they differ: a wrong mismatch is an error
// that somebody sees, and a wrong match is somebody else's receipt.
package fingerprint

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"sync"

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
	return Marshaled(input, encoded)
}

// Marshaled is Value for an input that is neither nil nor a []byte, given its jsonvalue.Marshal.
func Marshaled(input any, encoded []byte) ([]byte, error) {
	sum, _, err := canonicalSum(encoded)
	if err != nil {
		return nil, fmt.Errorf("the JSON of %T is ambiguous, so pass it as []byte: %w", input, err)
	}
	return sum, nil
}

// Bytes returns the fingerprint of raw bytes.
func Bytes(input []byte) []byte {
	d := newDigest(kindBytes)
	d.bytes(input)
	return d.fingerprint()
}

// Any returns the fingerprint of an imported key whose input is unknown. It is in no format, so a
// release that does not know it refuses the key, and never runs it.
func Any() []byte { return []byte{0} }

// Matches reports whether an input's fingerprint fits a stored one.
func Matches(stored, input []byte) bool {
	return bytes.Equal(stored, input) || bytes.Equal(stored, Any())
}

// Known reports whether a stored fingerprint is in a format that this release makes.
func Known(stored []byte) bool {
	return len(stored) == 1+sha256.Size && stored[0] == format
}

// A digest hashes each text after its length and each list after its count, so that no byte can
// move from one part to the next.
type digest struct {
	hash   hash.Hash
	buffer *bufio.Writer // before hash, which never fails
}

var digests = sync.Pool{New: func() any {
	h := sha256.New()
	return &digest{h, bufio.NewWriter(h)}
}}

func newDigest(kind string) *digest {
	d := digests.Get().(*digest)
	d.text(kind)
	return d
}

func (d *digest) raw(b []byte) { _, _ = d.buffer.Write(b) }

func (d *digest) count(n int) {
	d.raw(binary.BigEndian.AppendUint64(d.buffer.AvailableBuffer(), uint64(n)))
}

func (d *digest) bytes(b []byte) {
	d.count(len(b))
	d.raw(b)
}

func (d *digest) text(s string) {
	d.count(len(s))
	_, _ = d.buffer.WriteString(s)
}

func (d *digest) list(texts []string) {
	d.count(len(texts))
	for _, s := range texts {
		d.text(s)
	}
}

// fingerprint is the last use of d.
func (d *digest) fingerprint() []byte {
	_ = d.buffer.Flush()
	sum := d.hash.Sum(append(make([]byte, 0, 1+sha256.Size), format))
	d.hash.Reset()
	digests.Put(d)
	return sum
}
