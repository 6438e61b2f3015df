package fingerprint

import (
	"bytes"
	"cmp"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxJSONDepth is how deep in objects a body may be and still count by its meaning. It is frozen
// like the rest.
const maxJSONDepth = 100

var emptyQuerySum, _ = formSum("")

// Request returns the fingerprint of a request's method, path, query, content type, content
// encoding and body. It changes neither r nor body, and does not read r.Body.
//
// It ignores only what clients change between tries: the order of JSON members and of differently
// named query and form fields, JSON white space and escapes, the spelling of percent-encoding, the
// multipart boundary, and the content type's letter case and charset=utf-8.
//
// A body or query that does not parse, or is too intricate to parse cheaply, counts byte for byte.
func Request(r *http.Request, body []byte) []byte {
	d := newDigest(kindRequest)
	d.text(cmp.Or(r.Method, http.MethodGet))
	d.list(pathSegments(r))
	d.bytes(querySum(r.URL.RawQuery))

	encodings, types := r.Header.Values("Content-Encoding"), r.Header.Values("Content-Type")
	d.list(encodings)
	mediaType, params, ok := parseContentType(types)
	if !ok {
		d.text(kindBytes)
		d.list(types)
		d.bytes(Bytes(body))
		return d.fingerprint()
	}

	var content []byte
	parsed := false
	if !slices.ContainsFunc(encodings, transforms) {
		content, parsed = bodySum(mediaType, params, body)
	}
	if !parsed {
		content = Bytes(body)
	} else if strings.HasPrefix(mediaType, "multipart/") {
		delete(params, "boundary")
	}
	d.text(kindMediaType)
	d.text(mediaType)
	d.count(len(params))
	if len(params) > 0 { // sorting allocates even for none
		for _, name := range slices.Sorted(maps.Keys(params)) {
			d.text(name)
			d.text(params[name])
		}
	}
	d.bytes(content)
	return d.fingerprint()
}

func querySum(query string) []byte {
	if query == "" {
		return emptyQuerySum
	}
	if sum, ok := formSum(query); ok {
		return sum
	}
	return Bytes([]byte(query))
}

// pathSegments decodes each segment on its own, because routers tell /a%2Fb from /a/b.
func pathSegments(r *http.Request) []string {
	// After http.StripPrefix, r.URL is the same for /live/charges and /test/charges.
	u, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		u = r.URL
	}
	if path, err := url.PathUnescape(u.RawPath); err != nil || path != u.Path || path == "" {
		return strings.Split(cmp.Or(u.Path, "/"), "/")
	}
	segments := strings.Split(u.RawPath, "/")
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // cannot fail: the whole path did not
	}
	return segments
}

func parseContentType(values []string) (mediaType string, params map[string]string, ok bool) {
	if len(values) != 1 {
		return "", nil, false
	}
	if values[0] == "application/json" { // the usual one needs no parser
		return values[0], nil, true
	}
	mediaType, params, err := mime.ParseMediaType(values[0])
	if err != nil {
		return "", nil, false
	}
	if charset := strings.ToLower(params["charset"]); charset == "utf-8" {
		delete(params, "charset")
	} else if charset != "" {
		params["charset"] = charset
	}
	return mediaType, params, true
}

func transforms(encoding string) bool {
	return encoding != "" && !strings.EqualFold(encoding, "identity")
}

// bodySum hashes what a body means, if it parses as its declared type.
func bodySum(mediaType string, params map[string]string, body []byte) (sum []byte, ok bool) {
	switch {
	case strings.HasPrefix(mediaType, "multipart/"):
		return multipartSum(body, params["boundary"], mediaType == "multipart/form-data")
	case mediaType == "application/x-www-form-urlencoded" && !looksLikeDocument(body):
		return formSum(string(body))
	case mediaType == "application/json", strings.HasSuffix(mediaType, "+json"):
		// In another charset, an escape and the UTF-8 bytes for it are different texts.
		if params["charset"] == "" {
			// A byte order mark is not skipped: most handlers refuse one, so it changes the outcome.
			sum, depth, err := canonicalSum(body)
			return sum, err == nil && depth <= maxJSONDepth
		}
	}
	return nil, false
}

// looksLikeDocument spots JSON and XML that curl -d has labelled as a form. Handlers decode them
// regardless, and there "+1" is not " 1".
func looksLikeDocument(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n\ufeff")
	return len(body) > 0 && strings.IndexByte(`{["<`, body[0]) >= 0
}
