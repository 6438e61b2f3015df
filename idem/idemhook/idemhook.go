// Package idemhook applies each webhook event exactly once.
//
// A handler verifies the delivery's signature, and then stores the event's ID in the same
// transaction as the work. Either both commit or neither does, so the sender may deliver an event
// as often as it likes. [Stripe], [GitHub], [Shopify], [Slack] and [StandardWebhooks] are built
// in, and a [Verifier] adds any other sender.
package idemhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/worktx"
)

const (
	defaultRetention       = 35 * 24 * time.Hour // Stripe resends by hand for 30 days
	defaultMaxRequestBytes = 32 << 20            // GitHub sends up to 25 MB
)

// An Event is a delivery that its [Verifier] has accepted.
type Event struct {
	// ID is the same on every delivery of the event. It is held to the rules for
	// [idem.Request.Key].
	ID string

	// Type is the sender's name for what happened, such as "invoice.paid". It may be empty.
	Type string

	// Body is the payload. If the Verifier leaves it nil, it is the request's body.
	Body []byte

	// Header is the request's, unless the Verifier sets it. Signatures do not cover most headers.
	Header http.Header
}

// A Verifier authenticates a delivery and names its event. body is all of the request's body.
//
// An error refuses the delivery with 401. Its text is logged, and is not sent.
// To answer a request that carries no event, return a [*Handshake].
type Verifier func(r *http.Request, body []byte) (Event, error)

// A Handshake answers a sender's test of the endpoint with 200, if a [Verifier] returns it as its error.
// Nothing runs and nothing is stored.
type Handshake struct {
	Header http.Header // Content-Type is plain text unless it is set here
	Body   []byte
}

// Error lets a [Verifier] return a Handshake.
func (*Handshake) Error() string { return "pgidem: the request is a handshake, and carries no event" }

// Config configures a handler. Name and Verify are required.
type Config struct {
	// Name is the scope of the event IDs: "stripe". Handlers with one name apply an event once
	// between them, so [New] refuses a name that the client has with another function. A closure or
	// a method value is another function each time that it is made. A new name forgets every event.
	Name string

	// Verify authenticates each delivery.
	Verify Verifier

	// Retention is how long an event's ID is kept. A later delivery is applied again.
	// Default: 35 days, whatever [idem.Config.Retention] is.
	Retention time.Duration

	// MaxRequestBytes limits the body, which is held in memory. Default: 32 MiB.
	MaxRequestBytes int64
}

// New returns a handler that calls fn for each new event, in a transaction on the Client's pool
// that also stores the event's ID. The rules for the transaction are those of [idem.DoTx].
//
// If fn returns nil, its writes commit and this delivery and all later ones get 200. If it fails
// or panics, nothing is kept and the sender is asked to deliver again. An [idem.FinalError] gives
// up on the event: fn's writes are undone, the error is saved and logged, and the answer is 200.
//
// Call no provider in fn, where a failure would leave no record of the call. Start an operation
// instead: [idem.Operation.Start] joins the transaction.
//
// Once fn has started, the sender hanging up does not end its context. Deadlines still apply.
func New(c *idem.Client, cfg Config, fn func(context.Context, pgx.Tx, Event) error) (http.Handler, error) {
	return newHandler(c, store.DB{}, cfg, reflect.ValueOf(fn), func(ctx context.Context, tx worktx.Handle, event Event) error {
		return fn(ctx, tx.Pgx, event)
	})
}

func init() { worktx.NewWebhook = newHandler }

// newHandler returns a handler that calls fn in transactions on db. usersFunc is what fn wraps.
func newHandler(c *idem.Client, db store.DB, cfg Config, usersFunc reflect.Value, fn func(context.Context, worktx.Handle, Event) error) (http.Handler, error) {
	if c == nil || usersFunc.IsNil() {
		return nil, errors.New("pgidem: a webhook's handler needs a client and a function, and one of them is nil")
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Retention = cmp.Or(cfg.Retention, defaultRetention)
	cfg.MaxRequestBytes = cmp.Or(cfg.MaxRequestBytes, defaultMaxRequestBytes)
	e := engine.Of(c)
	// A reflect.Value tells two closures of one literal apart, which its Pointer does not.
	if owner := any(usersFunc); e.Bind(engine.Webhook, cfg.Name, owner) != owner {
		return nil, fmt.Errorf("pgidem: idemhook.Config.Name %q belongs to another function on this client, and each event would reach only one of them: "+
			"give this one a name of its own, or route both paths to the first handler", cfg.Name)
	}
	return &handler{engine: e, db: db, cfg: cfg, fn: fn, log: e.Config().Logger.With("webhook", cfg.Name)}, nil
}

func (cfg Config) check() error {
	problems := []error{engine.CheckName("pgidem: idemhook.Config.Name", cfg.Name)}
	if cfg.Verify == nil {
		problems = append(problems, errors.New("pgidem: idemhook.Config.Verify is nil: use idemhook.Stripe or the like, or a Verifier of your own"))
	}
	if cfg.Retention != 0 && (cfg.Retention < time.Millisecond || cfg.Retention > engine.MaxRetention) {
		problems = append(problems, fmt.Errorf("pgidem: idemhook.Config.Retention is %v: it must be between 1ms and 100 years, or zero for 35 days", cfg.Retention))
	}
	if cfg.MaxRequestBytes < 0 {
		problems = append(problems, fmt.Errorf("pgidem: idemhook.Config.MaxRequestBytes is %d: it must be positive, or zero for 32 MiB", cfg.MaxRequestBytes))
	}
	return errors.Join(problems...)
}
