package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"io"
	"maps"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
)

// maxFields bounds the memory for a body of millions of tiny fields.
const maxFields = 10000

type field struct {
	name    string
	content string
}

// fieldsSum sorts fields by name. Those of one name are a list, and keep their order.
func fieldsSum(kind string, fields []field) []byte {
	slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	d := newDigest(kind)
	d.count(len(fields))
	for _, f := range fields {
		d.text(f.name)
		d.text(f.content)
	}
	return d.fingerprint()
}

// formSum hashes a query or a URL-encoded form. It avoids url.ParseQuery, which cannot tell "a"
// from "a=", and whose limits change with the release of Go.
func formSum(form string) (sum []byte, ok bool) {
	// Some parsers split at a semicolon and others drop its field, so it is not the same as %3B.
	if strings.Contains(form, ";") || strings.Count(form, "&") >= maxFields {
		return nil, false
	}
	var fields []field
	for pair := range strings.SplitSeq(form, "&") {
		rawName, _, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(rawName)
		if err != nil {
			return nil, false
		}
		content, err := url.QueryUnescape(pair[len(rawName):]) // with its "=", if any
		if err != nil {
			return nil, false
		}
		fields = append(fields, field{name, content})
	}
	return fieldsSum(kindForm, fields), true
}

// multipartSum hashes the headers and content of each part. Only a form's parts have names; any
// others keep their order.
func multipartSum(body []byte, boundary string, isForm bool) (sum []byte, ok bool) {
	if !onlyParts(body, boundary) {
		return nil, false
	}
	var fields []field
	buffer := make([]byte, 4096)
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := reader.NextRawPart()
		if err == io.EOF { // a wrapped EOF means that the body was cut short
			return fieldsSum(kindMultipart, fields), true
		}
		if err != nil || len(fields) == maxFields {
			return nil, false
		}
		content := sha256.New()
		if _, err := io.CopyBuffer(content, part, buffer); err != nil {
			return nil, false
		}
		d := newDigest(kindMultipart)
		d.count(len(part.Header))
		for _, name := range slices.Sorted(maps.Keys(part.Header)) {
			d.text(name)
			d.list(part.Header[name])
		}
		d.bytes(content.Sum(nil))

		f := field{content: string(d.fingerprint())}
		if isForm {
			f.name = part.FormName()
		}
		fields = append(fields, f)
	}
}

// onlyParts reports whether a body is complete, and has no text before or after its parts, which
// multipart.Reader would skip.
func onlyParts(body []byte, boundary string) bool {
	body = bytes.Trim(body, "\r\n")
	closing := []byte("--" + boundary + "--")
	first, _, _ := bytes.Cut(body, []byte("\n"))
	first = bytes.TrimRight(first, " \t\r")
	return (string(first) == "--"+boundary || bytes.Equal(first, closing)) &&
		bytes.HasSuffix(body, closing) && bytes.Index(body, closing) == len(body)-len(closing)
}
