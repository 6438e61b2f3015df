package idemhttp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/response"
)

// statusCancelled is how gRPC and nginx say that work was broken off.
const statusCancelled = 499

// errAnswered is in the error of a released key, unless the journal has put its own in its place.
var errAnswered = errors.New("the handler answered with status")

// verdict says what becomes of the key, now that the handler has returned. Both Failed and
// HadNoEffect release it, but under AtMostOnce Failed leaves it in doubt.
func (a *attempt) verdict(resp *response.Response) engine.Ending {
	status, touched, atMostOnce := resp.Status, a.held.Touched(), a.held.AtMostOnce()
	turnedAway := status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusTooManyRequests
	unfinished := status/100 == 5 || status == statusCancelled || status == http.StatusRequestTimeout
	asksForRetry := status == http.StatusRequestTimeout || status == http.StatusTooEarly || status == http.StatusServiceUnavailable
	redirects := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	release := func(how journal.How) engine.Ending {
		return engine.Ending{How: how, Err: fmt.Errorf("%w %d", errAnswered, status)}
	}

	switch {
	case a.nested:
		return release(engine.HadNoEffect)
	case status == 0, a.failure != nil && status < http.StatusBadRequest:
		return engine.Failure(fmt.Errorf("the handler gave no whole response: %w", cmp.Or(a.interruption(), errUnfinished)))
	case a.failure != nil:
		return engine.Ending{How: engine.Failure(a.failure).How, Err: fmt.Errorf("%w %d: %w", errAnswered, status, a.failure)}
	case unfinished && touched:
		return release(engine.Failed)
	case turnedAway && touched && !atMostOnce: // a call under a downstream key may have come first
		return release(engine.Failed)
	case turnedAway:
		return release(engine.HadNoEffect)
	case !atMostOnce && (asksForRetry || unfinished && a.guard.cfg.Resumable):
		return release(engine.Failed)
	case !a.keyed():
		return engine.Success(nil)
	case redirects && a.held.Untouched():
		return engine.Ending{How: engine.Withdrawn, Err: fmt.Errorf("the handler redirected with status %d", status)}
	default:
		return engine.Success(encodeReplayable(resp))
	}
}
