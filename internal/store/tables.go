package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// Without Config.Schema, search_path decides which tables hold the keys. An application that sets
// it for each tenant would keep a key in one table for Do and in another for DoTx, and run it twice.

// ErrOtherTables reports that a caller's transactions and the Store would not see each other's keys.
var ErrOtherTables = errors.New("pgidem: search_path leads this call's transactions to other tables than pgidem's own connections")

func errOtherTables(theirs, own string) error {
	return fmt.Errorf("%w (those in schema %q, not %q): set Config.Schema, with a client for each schema", ErrOtherTables, theirs, own)
}

// A keyTable is what the Store's own connections found, and when.
type keyTable struct {
	db.FindKeyTableRow
	at time.Time
}

func findKeyTable(found *db.FindKeyTableRow) send.Statement {
	return fetch(found, (*db.Queries).FindKeyTable)
}

func (s *Store) findOwnTable(ctx context.Context) (*keyTable, error) {
	own := &keyTable{at: time.Now()}
	if err := s.sender.Alone(ctx, send.BriefWait, findKeyTable(&own.FindKeyTableRow)); err != nil {
		return nil, err
	}
	s.ownTable.Store(own)
	return own, nil
}

// RequireSameTables returns ErrOtherTables if the pool's hook leads this caller to other tables.
// It costs a call something only if that hook reads its context, and there are other tables.
func (s *Store) RequireSameTables(ctx context.Context) (err error) {
	if !s.sender.HookMayRedirect() {
		return nil
	}
	own := s.ownTable.Load()
	// A tenant's schema may have been created since. One caller looks again, and the others use the old answer meanwhile.
	if own == nil || s.sender.HookReadsCaller() && time.Since(own.at) > time.Second &&
		s.ownTable.CompareAndSwap(own, &keyTable{own.FindKeyTableRow, time.Now()}) {
		if own, err = s.findOwnTable(ctx); err != nil {
			return err
		}
	}
	if !own.Others || !s.sender.HookReadsCaller() {
		return nil
	}
	var theirs db.FindKeyTableRow
	switch err := s.sender.ReadAsCaller(ctx, findKeyTable(&theirs)); {
	case errors.Is(err, send.ErrHookFailed): // so this caller has no transactions
		return nil
	case err != nil || theirs.Schema == "" || theirs.Schema == own.Schema:
		return err
	default:
		return errOtherTables(theirs.Schema, own.Schema)
	}
}

// whyNotHeld says why a write found no row: the holder was replaced, or its work has set search_path to other tables.
func (t *Tx) whyNotHeld(ctx context.Context) error {
	var theirs db.FindKeyTableRow
	if t.store.cfg.Schema != "" || t.Send(ctx, findKeyTable(&theirs)) != nil || !theirs.Others {
		return ErrNotHeld
	}
	if own, err := t.store.findOwnTable(ctx); err == nil && own.Schema != theirs.Schema {
		return errOtherTables(theirs.Schema, own.Schema)
	}
	return ErrNotHeld
}
