package idemhttp

import "net/http"

// An ending is all that decides what becomes of a key once its handler has returned.
type ending struct {
	status     int  // zero if the handler gave no response
	nested     bool // an inner copy of the middleware answered, and ran nothing
	untouched  bool // nothing is known to have been done under the key
	atMostOnce bool
	resumable  bool // by configuration, or because a step has started
}

type verdict int

const (
	save     verdict = iota
	release          // the response says that a retry should run
	withdraw         // the request is to go elsewhere, with its key
	fail             // there is no response, and the work may have happened
)

func (e ending) verdict() verdict {
	switch {
	case e.nested, e.status == http.StatusUnauthorized, e.status == http.StatusForbidden, e.status == http.StatusTooManyRequests:
		return release
	case e.status == 0:
		return fail
	case e.untouched && (e.status == http.StatusTemporaryRedirect || e.status == http.StatusPermanentRedirect):
		return withdraw
	case e.atMostOnce:
		return save
	case e.status == http.StatusRequestTimeout, e.status == http.StatusTooEarly, e.status == http.StatusServiceUnavailable:
		return release
	case e.resumable && e.status/100 == 5:
		return release
	default:
		return save
	}
}
