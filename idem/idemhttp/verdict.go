package idemhttp

import "net/http"

// An ending is all that decides what becomes of a key once its handler has returned.
type ending struct {
	status      int  // zero if the handler wrote nothing
	interrupted bool // its context had ended, or its framework reported an error
	atMostOnce  bool
	resumable   bool // by configuration, or because a step has started
}

type verdict int

const (
	save    verdict = iota
	release         // the response says that a retry should run
	fail            // there is no response, and the work may have happened
)

func (e ending) verdict() verdict {
	switch e.status {
	case 0:
		if e.interrupted {
			return fail
		}
		return save // net/http's empty 200
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
		return release
	}

	switch {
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
