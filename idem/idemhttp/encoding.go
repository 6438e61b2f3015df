package idemhttp

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/pgidem/pgidem/internal/response"
)

// A retry may accept other encodings than the first try did. So the handler is offered gzip at
// most, which a replay can undo. Middleware further out still sees what the client sent.

// narrowEncodings leaves r accepting gzip or nothing. r must be our own copy. Its header may be
// shared, and so is cloned.
func narrowEncodings(r *http.Request) {
	offered := r.Header["Accept-Encoding"]
	if len(offered) == 0 || len(offered) == 1 && offered[0] == "gzip" {
		return
	}
	narrowed := "identity"
	if acceptsGzip(r) {
		narrowed = "gzip"
	}
	r.Header = maps.Clone(r.Header)
	r.Header.Set("Accept-Encoding", narrowed)
}

func acceptsGzip(r *http.Request) bool {
	byWildcard := false
	for member := range members(r.Header["Accept-Encoding"]) {
		coding, weight, _ := strings.Cut(member, ";")
		_, weight, _ = strings.Cut(weight, "=")
		wanted := true
		if weight != "" {
			q, err := strconv.ParseFloat(strings.TrimSpace(weight), 64)
			wanted = err == nil && q > 0
		}
		switch coding = strings.TrimSpace(coding); {
		case strings.EqualFold(coding, "gzip"):
			return wanted
		case coding == "*":
			byWildcard = wanted
		}
	}
	return byWildcard
}

// gunzipFor returns a reader of resp's plain body, and mends its header to match, if resp is
// compressed and r does not accept that. Otherwise it returns nil.
func gunzipFor(r *http.Request, resp *response.Response) io.Reader {
	if !strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") || acceptsGzip(r) {
		return nil
	}
	plain, err := gzip.NewReader(bytes.NewReader(resp.Body))
	if err != nil {
		return nil // empty or mislabelled: the retry gets what the first try got
	}
	// These fields describe the compressed bytes. A weak ETag holds for every encoding.
	for _, fields := range []http.Header{resp.Header, resp.Trailer} {
		for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Digest", "Repr-Digest", "Digest", "Content-MD5"} {
			fields.Del(name)
		}
		maps.DeleteFunc(fields, func(name string, values []string) bool { // handlers spell it ETag in the map too
			return strings.EqualFold(name, "ETag") && len(values) > 0 && !strings.HasPrefix(values[0], "W/")
		})
	}
	return plain
}
