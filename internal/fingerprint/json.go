package fingerprint

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// maxPooledBytes keeps one large document from pinning its memory.
const maxPooledBytes = 64 << 10

var (
	documents = sync.Pool{New: func() any { return new(document) }}
	comma     = []byte{','}
)

// canonicalSum hashes JSON in the form of RFC 8785, except that numbers keep their spelling: the
// RFC would round 9007199254740993 to its neighbour. depth is how deeply its objects nest.
//
// jsontext could sort the members too, but it moves each byte once for every object around it.
// Here they stay where they are, and are hashed in order.
func canonicalSum(json []byte) (sum []byte, depth int, err error) {
	doc := documents.Get().(*document)
	defer doc.release()

	if doc.text, err = jsontext.AppendFormat(doc.text, json); err != nil {
		return nil, 0, err
	}
	doc.scan(0, 0)
	slices.SortFunc(doc.unsorted, func(a, b object) int { return a.start - b.start })

	d := newDigest(kindJSON)
	d.count(len(doc.text))
	doc.write(d, span{0, len(doc.text)})
	return d.fingerprint(), doc.depth, nil
}

// A document is JSON that is canonical but for the order of its members.
type document struct {
	text     []byte   // valid, with no white space and no name twice in an object
	unsorted []object // those whose members are out of order
	sorted   []span   // their members, in order
	open     []member // of the objects that scan is inside
	depth    int      // of the deepest object
}

// A span is a part of a slice.
type span struct{ start, end int }

type object struct {
	span         // in text
	members span // in sorted
}

type member struct {
	span        // in text
	name []byte // unquoted
}

func (doc *document) release() {
	if cap(doc.text) <= maxPooledBytes {
		*doc = document{doc.text[:0], doc.unsorted[:0], doc.sorted[:0], doc.open[:0], 0}
		documents.Put(doc)
	}
}

// scan notes the unsorted objects in the value that starts at i, inside depth objects. It returns
// where the value ends.
func (doc *document) scan(i, depth int) int {
	text := doc.text
	switch text[i] {
	case '{':
		return doc.scanObject(i, depth+1)
	case '[':
		if text[i+1] == ']' {
			return i + 2
		}
		for text[i] != ']' {
			i = doc.scan(i+1, depth)
		}
		return i + 1
	case '"':
		for i++; text[i] != '"'; i++ {
			if text[i] == '\\' {
				i++
			}
		}
		return i + 1
	default:
		for i < len(text) && text[i] != ',' && text[i] != ']' && text[i] != '}' {
			i++
		}
		return i
	}
}

func (doc *document) scanObject(start, depth int) int {
	doc.depth = max(doc.depth, depth)
	if doc.text[start+1] == '}' {
		return start + 2
	}
	outer, i := len(doc.open), start
	for doc.text[i] != '}' { // i is at the brace or comma before a member
		colon := doc.scan(i+1, depth)
		end := doc.scan(colon+1, depth)
		doc.open = append(doc.open, member{span{i + 1, end}, unquote(doc.text[i+1 : colon])})
		i = end
	}
	if members := doc.open[outer:]; !slices.IsSortedFunc(members, compareNames) {
		slices.SortFunc(members, compareNames)
		first := len(doc.sorted)
		for _, m := range members {
			doc.sorted = append(doc.sorted, m.span)
		}
		doc.unsorted = append(doc.unsorted, object{span{start, i + 1}, span{first, len(doc.sorted)}})
	}
	doc.open = doc.open[:outer]
	return i + 1
}

// write hashes a part of the text, with the members of its objects in order.
func (doc *document) write(d *digest, part span) {
	for {
		next, _ := slices.BinarySearchFunc(doc.unsorted, part.start, func(o object, start int) int { return o.start - start })
		if next == len(doc.unsorted) || doc.unsorted[next].start >= part.end {
			d.raw(doc.text[part.start:part.end])
			return
		}
		o := doc.unsorted[next]
		d.raw(doc.text[part.start : o.start+1])
		for i, m := range doc.sorted[o.members.start:o.members.end] {
			if i > 0 {
				d.raw(comma)
			}
			doc.write(d, m)
		}
		part.start = o.end - 1
	}
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	name, _ := jsontext.AppendUnquote(nil, quoted) // cannot fail: the text is valid
	return name
}

// compareNames orders by UTF-16 code units, as RFC 8785 does.
func compareNames(a, b member) int {
	for i := range min(len(a.name), len(b.name)) {
		if x, y := a.name[i], b.name[i]; x != y {
			return cmp.Compare(utf16Rank(x), utf16Rank(y))
		}
	}
	return cmp.Compare(len(a.name), len(b.name))
}

// utf16Rank mends the one place where the order of UTF-8's bytes is another: U+E000 to U+FFFF,
// which begin with 0xEE or 0xEF, come after everything that takes a surrogate pair.
func utf16Rank(b byte) int {
	if b == 0xEE || b == 0xEF {
		return int(b) + 0x100
	}
	return int(b)
}
