package operator

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// headroom is how many keys a sweep goes through for each that falls due meanwhile, so that the
// backlog shrinks at least as fast as it would have grown.
const headroom = 2

// A pace counts the keys that a sweep must go through before its next rest.
type pace struct {
	owed      int64
	countedTo time.Time
}

// behind reports whether the backlog's growth leaves no time for a rest after so many more keys.
func (p *pace) behind(ctx context.Context, db *store.Store, passed int) (bool, error) {
	if p.owed -= int64(passed); p.owed > 0 {
		return true, nil
	}
	due, err := db.CountDueSince(ctx, p.countedTo)
	p.owed, p.countedTo = max(p.owed+headroom*due.Keys, 0), due.ReadAt
	return p.owed > 0, err
}
