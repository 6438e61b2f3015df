//go:build unix

package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhook"
	"github.com/pgidem/pgidem/idem/idemsql"
	"github.com/pgidem/pgidem/test/faults/chaos/checker"
)

const createVerdicts = "CREATE TABLE verdicts (message text, verdict text)"

// A route is the way by which a message reaches its operation, and the path of its handler.
type route string

const (
	directly  route = "/message"
	inJoinTx  route = "/message-in-tx"
	inWebhook route = "/webhook"
)

// A letter is a message as the shop gets it.
type letter struct {
	checker.Message
	Purchase  purchase // of a start
	Route     route
	Isolation pgx.TxIsoLevel // of JoinTx
	RollsBack bool
}

// An inbox passes letters on to the operation that waits.
type inbox struct {
	checkout
	pool *pgxpool.Pool
}

func (in inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), statementLimit)
	defer cancel()
	var l letter
	var verdict checker.Verdict
	err := json.NewDecoder(r.Body).Decode(&l)
	switch {
	case err != nil:
	case l.Route == directly:
		verdict, err = in.deliver(ctx, l)
	default:
		err = idem.JoinTx(ctx, in.pool, func(ctx context.Context, tx pgx.Tx) error {
			// A connection that falls silent would otherwise keep the key's row locked for MaxRun.
			const settings = "SET TRANSACTION ISOLATION LEVEL %s; SET LOCAL idle_in_transaction_session_timeout = %d"
			if _, err := tx.Exec(ctx, fmt.Sprintf(settings, l.Isolation, lease.Milliseconds())); err != nil {
				return err
			}
			return in.deliverInTx(ctx, viaPgx(tx), l)
		})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, string(verdict))
}

// webhook takes a letter for an event.
func (in inbox) webhook(client *idem.Client, db *sql.DB) (http.Handler, error) {
	verify := func(_ *http.Request, body []byte) (event idemhook.Event, err error) {
		err = json.Unmarshal(body, &event) // which reads the ID
		return event, err
	}
	return idemsql.Webhook(client, db, idemhook.Config{Name: "letters", Verify: verify}, func(ctx context.Context, tx *sql.Tx, event idemhook.Event) error {
		var l letter
		if err := json.Unmarshal(event.Body, &l); err != nil {
			return err
		}
		return in.deliverInTx(ctx, viaSQL(tx), l)
	})
}

// deliverInTx commits a refusal too, as a webhook's handler would.
func (in inbox) deliverInTx(ctx context.Context, exec execer, l letter) error {
	verdict, err := in.deliver(ctx, l)
	if err == nil {
		err = exec(ctx, "INSERT INTO verdicts VALUES ($1, $2)", l.ID, string(verdict))
	}
	if err == nil && l.RollsBack {
		return errors.New("the client asked this transaction to fail")
	}
	return err
}

// deliver returns a verdict, or the error that is none.
func (in inbox) deliver(ctx context.Context, l letter) (_ checker.Verdict, err error) {
	switch ref := (idem.Ref{Key: l.Key}); l.Kind {
	case checker.Start:
		err = in.Start(ctx, ref, l.Purchase)
	case checker.Signal:
		err = in.Signal(ctx, ref, signalName, l.Value)
	case checker.Cancel:
		err = in.Cancel(ctx, ref, idem.FinalError{Code: l.ID})
	}
	switch {
	case err == nil:
		return checker.Taken, nil
	case errors.Is(err, idem.ErrTooLate):
		return checker.TooLate, nil
	case errors.Is(err, idem.ErrMismatch):
		return checker.Mismatch, nil
	case errors.Is(err, idem.ErrNotFound):
		return checker.NotFound, nil
	}
	return "", err
}
