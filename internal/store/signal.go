package store

import (
	"context"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/send"
)

// News is a signal, a timeout or a cancel: a record that the key's holder does not write at will.
type News struct {
	Hold                // without a token, unless it comes from the holder
	Kind   journal.Kind // KindSignal or KindCancel
	Name   string
	Result []byte // sealed; with none, nothing is written
}

// A Receipt is how a key stood after News was offered to it.
type Receipt struct {
	State     State
	Token     int64
	Resumable bool
	Result    []byte // of the first news of that name, if there is any
}

// Post stores news, unless that is too late.
func (s *Store) Post(ctx context.Context, n *News) (Receipt, error) {
	var found db.ReadNewsRow
	if err := s.sender.Grouped(ctx, send.Other, n.row(), len(n.Result), post(n, &found)...); err != nil {
		return Receipt{}, err
	}
	return parseReceipt(found), nil
}

// Post is Store.Post inside the transaction, which keeps the key's row locked until it ends.
func (t *Tx) Post(ctx context.Context, n *News) (Receipt, error) {
	var found db.ReadNewsRow
	err := t.Try(ctx, send.Pinned(send.BriefWait, post(n, &found)...)...)
	return parseReceipt(found), err
}

func post(n *News, found *db.ReadNewsRow) []send.Statement {
	read := send.IntoOptional(found, (*db.Queries).ReadNews, db.ReadNewsParams{Key: n.Key, Scope: n.Scope, Name: n.Name})
	insert := send.Exec((*db.Queries).InsertNews, db.InsertNewsParams{
		Key: n.Key, Scope: n.Scope, Token: n.Token, Kind: string(n.Kind), Name: n.Name, Result: n.Result,
	})
	wake := send.Exec((*db.Queries).WakeOperation, db.WakeOperationParams{Key: n.Key, Scope: n.Scope, Name: n.Name})
	switch {
	case n.Result == nil:
		return []send.Statement{read}
	case n.Kind == journal.KindCancel:
		return []send.Statement{lockKeyRow(n.ID), insert, send.Exec((*db.Queries).FenceKey, db.FenceKeyParams(n.ID)), wake, read}
	default:
		return []send.Statement{send.Exec((*db.Queries).ShareKeyRow, db.ShareKeyRowParams(n.ID)), insert, wake, read}
	}
}

func parseReceipt(found db.ReadNewsRow) Receipt {
	return Receipt{State: State(found.State), Token: found.Token, Resumable: found.Resumable, Result: found.Result}
}

// Fenced returns the hold that a cancel leaves of h. With it the old holder can still record the
// outcomes of its steps, and give the key up before its lease has ended.
func (h Hold) Fenced() Hold { return Hold{ID: h.ID, Token: -h.Token} }
