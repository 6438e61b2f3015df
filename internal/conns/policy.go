// Package conns owns a client's connections to Postgres. It knows nothing of keys. Its policy:
//
//   - Any connection serves any statement, so one that works is enough. A [Class] of statements
//     may hold only so many at once. Renewals go first, and two places are kept for them.
//   - Whoever waits takes the first connection that is ready, be it freed or newly opened.
//   - A connection that has been quiet for a second, or whose sibling has failed, must answer a
//     ping before it is used again. Nobody waits for that ping for more than a moment.
//   - The connections that a burst has opened are closed a HealthCheckPeriod or two after it, down to one.
//   - [Classify] alone says what an error means for the connection and for what was sent on it.
//   - Only a writable server is connected to, so no answer comes from a replica that lags.
package conns

import (
	"fmt"
	"time"
)

// Timeout is how long anyone waits for Postgres to answer before calling it unavailable.
const Timeout = 5 * time.Second

// TimeoutFor is Timeout, and a second more for each MiB that is to be written or read.
func TimeoutFor(bytes int) time.Duration {
	return Timeout + time.Duration(bytes>>20)*time.Second
}

// ErrNoAnswer is the cause with which a wait for Postgres ends.
var ErrNoAnswer = fmt.Errorf("no answer within %v", Timeout)

const (
	// quietSpell is how long an answer vouches for a connection, or for the server.
	quietSpell = time.Second
	// pingTimeout is how long a doubted connection has to answer, if its place may be needed.
	pingTimeout = 2 * time.Second
	// openTimeout outlasts the first caller's wait, so that a swamped server's work is not wasted.
	openTimeout = 2 * Timeout
	// moment is the wait for a ping before a new connection is opened, the pause after one could
	// not be, and the time that a cancelled statement has to finish and so keep its connection.
	moment = 100 * time.Millisecond
	// renewalRest takes a moment's place for a renewal, before a new connection is opened.
	renewalRest = moment / 5
	// headStart is what each address of the database has before the next is tried beside it.
	headStart = 500 * time.Millisecond
)

// A Class is a kind of statement, which cannot take every connection from the others.
type Class int

// The classes.
const (
	Renewal Class = iota
	Grouped       // groups of small statements
	Single        // a small statement outside any group
	Blocked       // for a key that another transaction has locked
	Large         // what carries a large value, either way
)

const (
	maxConns        = 9
	keptForRenewals = 2 // one that may be dead, and its replacement
)

var shares = [...]int{Renewal: keptForRenewals, Grouped: 4, Single: 3, Blocked: 1, Large: 3}

// Share returns how many connections the class may hold at once.
func (c Class) Share() int { return shares[c] }
