// Package response is the stored form of an HTTP response. Numbers are uvarints, a text follows
// its length, and a list follows its count:
//
//	the byte 16 (package result has 1 to 3)
//	the status
//	1 if the body was too large to keep, or else 0
//	the header: a list of fields sorted by name, each a name and a list of values
//	the list of appended names
//	the trailer, like the header
//	the body, to the end
package response

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/http"
	"slices"
)

const format = 16

var (
	errFormat  = errors.New("the response is in a format that this version does not know: upgrade pgidem")
	errDamaged = errors.New("the stored response is damaged")
)

// A Response is what a handler answered.
type Response struct {
	Status int
	// Header holds what the handler changed. A name with no values is one that it removed.
	Header http.Header
	// Appended names the fields of Header that add to those of outer middleware. The rest replace them.
	Appended []string
	Trailer  http.Header
	Body     []byte
	// TooLarge means that the body was not kept.
	TooLarge bool
}

// Encode returns the stored form of r.
func Encode(r Response) []byte {
	var tooLarge byte
	if r.TooLarge {
		tooLarge = 1
	}
	var scratch [512]byte
	head := binary.AppendUvarint(append(scratch[:0], format), uint64(r.Status)) //nolint:gosec // Decode refuses a negative status
	head = append(head, tooLarge)
	head = appendHeader(head, r.Header)
	head = appendList(head, r.Appended)
	head = appendHeader(head, r.Trailer)
	return slices.Concat(head, r.Body)
}

func appendHeader(b []byte, header http.Header) []byte {
	b = binary.AppendUvarint(b, uint64(len(header)))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		b = appendList(appendText(b, name), header[name])
	}
	return b
}

func appendList(b []byte, texts []string) []byte {
	b = binary.AppendUvarint(b, uint64(len(texts)))
	for _, text := range texts {
		b = appendText(b, text)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// Decode is the inverse of Encode. The body shares stored's memory, and what is empty is nil.
func Decode(stored []byte) (Response, error) {
	if len(stored) == 0 || stored[0] != format {
		return Response{}, errFormat
	}
	d := decoder{rest: stored[1:]}
	var r Response
	r.Status = d.number(999)
	r.TooLarge = d.number(1) == 1
	r.Header = d.header()
	r.Appended = d.list()
	r.Trailer = d.header()
	if d.damaged || r.Status < 100 {
		return Response{}, errDamaged
	}
	if len(d.rest) > 0 {
		r.Body = d.rest
	}
	return r, nil
}

// Once a decoder has met damage, all that it reads is empty.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) number(most int) int {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(most) { //nolint:gosec // most is not negative
		d.rest, d.damaged = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return int(n) //nolint:gosec // n is at most an int
}

// count reads a number of things that take at least a byte each.
func (d *decoder) count() int {
	n := d.number(len(d.rest))
	if n > len(d.rest) {
		d.rest, d.damaged = nil, true
		return 0
	}
	return n
}

func (d *decoder) text() string {
	n := d.count()
	text := string(d.rest[:n])
	d.rest = d.rest[n:]
	return text
}

func (d *decoder) list() []string {
	var texts []string
	for n := d.count(); n > 0 && !d.damaged; n-- {
		texts = append(texts, d.text())
	}
	return texts
}

func (d *decoder) header() http.Header {
	n := d.count()
	if n == 0 {
		return nil
	}
	header := http.Header{}
	for ; n > 0 && !d.damaged; n-- {
		name := d.text()
		header[name] = d.list()
	}
	return header
}
