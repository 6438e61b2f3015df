package engine

import (
	"fmt"

	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/store"
)

// An action is what a claim does about a row that it did not insert.
type action int

const (
	refuse  action = iota
	replace        // the key is new again
	replay
	resume
)

// judge is the state table: what a request may do with the row that it found.
func judge(r *Request, row store.Row) (action, error) {
	switch row.State {
	case store.StateNone, store.StateExpired:
		if r.MustExist {
			return refuse, ErrNotReserved
		}
		return replace, nil
	case store.StateRevoked:
		return refuse, ErrNotReserved
	}

	if !fingerprint.Matches(row.Fingerprint, r.Fingerprint) {
		if !fingerprint.Known(row.Fingerprint) {
			return refuse, fmt.Errorf("%w: its fingerprint is in a format that this version does not know: upgrade pgidem", ErrUnreadable)
		}
		return refuse, ErrMismatch
	}

	switch {
	case row.State == store.StateDone:
		return replay, nil
	case row.State == store.StateRunning:
		return refuse, ErrInProgress
	case row.State == store.StateOpen, row.State == store.StateStuck && !r.AtMostOnce:
		return resume, nil
	default:
		return refuse, ErrInDoubt
	}
}

// statusAfter decides how an attempt leaves its key.
func statusAfter(how How, atMostOnce, tookOver bool) store.Status {
	switch {
	case how.hasResult():
		return store.StatusDone
	case atMostOnce && how != HadNoEffect:
		return store.StatusInDoubt
	case how == Crashed, tookOver: // only a result says what became of a crashed attempt's work
		return store.StatusStuck
	default:
		return store.StatusOpen
	}
}
