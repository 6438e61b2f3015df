package idemhttp

import (
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/pgidem/pgidem/internal/response"
)

// noteChanges records in resp how the handler's header differs from the one that outer middleware
// gave it. Only that is saved, so a replay has nothing stale from outside.
func noteChanges(resp *response.Response, outer, inner http.Header) {
	resp.Header = make(http.Header)
	for name, values := range inner {
		given, wasGiven := outer[name]
		switch {
		case wasGiven && slices.Equal(given, values), strings.HasPrefix(name, http.TrailerPrefix):
			continue
		case len(given) > 0 && len(values) > len(given) && slices.Equal(given, values[:len(given)]):
			values = values[len(given):]
			resp.Appended = append(resp.Appended, name)
		case name == "Vary" && !wasGiven: // outer middleware may have more to say about a retry
			resp.Appended = append(resp.Appended, name)
		}
		resp.Header[name] = slices.Clip(values)
	}
	for name := range outer {
		if _, kept := inner[name]; !kept {
			resp.Header[name] = nil
		}
	}
	slices.Sort(resp.Appended)
}

// applyChanges is the inverse of noteChanges.
func applyChanges(resp *response.Response, outer http.Header) {
	for name, values := range resp.Header {
		if len(outer[name]) > 0 && slices.Contains(resp.Appended, name) {
			values = slices.Concat(outer[name], values)
		}
		outer[name] = values
	}
}

// trailerOf returns the trailer that a finished handler has left in its header.
func trailerOf(header http.Header) http.Header {
	var trailer http.Header
	add := func(name string, values []string) {
		if trailer == nil {
			trailer = make(http.Header)
		}
		trailer[name] = values
	}
	for name := range members(header["Trailer"]) {
		if values := header.Values(name); len(values) > 0 {
			add(http.CanonicalHeaderKey(name), values)
		}
	}
	for name, values := range header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			add(name, values)
		}
	}
	return trailer
}

// replayable returns header without the first caller's credentials, and the fields that are for its
// connection alone.
func replayable(header http.Header) http.Header {
	kept := maps.Clone(header)
	maps.DeleteFunc(kept, func(name string, _ []string) bool { return response.IsPrivate(name) })
	for listed := range members(header["Connection"]) {
		maps.DeleteFunc(kept, func(name string, _ []string) bool { return strings.EqualFold(name, listed) })
	}
	return kept
}

// members yields the members of a header that is a comma-separated list.
func members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for member := range strings.SplitSeq(line, ",") {
				if member = strings.TrimSpace(member); member != "" && !yield(member) {
					return
				}
			}
		}
	}
}
