package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

// Signal gives the named Await of the request's key its value, which is an encoded result.
func (e *Engine) Signal(ctx context.Context, r Request, name string, value []byte) error {
	if err := CheckName("pgidem: a signal's name", name); err != nil {
		return err
	}
	return e.post(ctx, &r, journal.KindSignal, journal.SignalName(name), value, func(first []byte) error {
		return JudgeSignal(name, value, first)
	})
}

// JudgeSignal says what became of a signal, given the first that is stored under its name, or nil.
func JudgeSignal(name string, value, first []byte) error {
	stored, timeout, _ := result.Parse(first)
	sent, _, _ := result.Parse(value)
	a, _ := fingerprint.Value(json.RawMessage(stored))
	b, _ := fingerprint.Value(json.RawMessage(sent))
	switch {
	case first == nil:
		return verdict(ErrTooLate, "the signal %q is too late, since the operation is done or being undone", name)
	case timeout != nil:
		return verdict(ErrTooLate, "the signal %q is too late, since its Await has timed out", name)
	case !bytes.Equal(stored, sent) && (a == nil || !bytes.Equal(a, b)):
		return verdict(ErrMismatch, "the signal %q has been sent with another value, which stands", name)
	}
	return nil
}

// Cancel makes the decision to undo the request's key.
func (e *Engine) Cancel(ctx context.Context, r Request, reason *result.FinalError) error {
	if reason.Code == "" {
		return errors.New("pgidem: the reason to cancel has no Code: give one that the operation's callers know")
	}
	return e.post(ctx, &r, journal.KindCancel, journal.DecisionName, result.EncodeFinal(reason), func(decision []byte) error {
		if decision == nil {
			return verdict(ErrTooLate, "it is too late to cancel, since the operation is done or has begun an irreversible step")
		}
		return nil
	})
}

// post offers news to a key, in the transaction that ctx carries if there is one. judge gets the
// first news of that name, which is nil if this came too late.
func (e *Engine) post(ctx context.Context, r *Request, kind journal.Kind, name string, value []byte, judge func(first []byte) error) error {
	if err := r.check(); err != nil {
		return err
	}
	err := e.enter(ctx)
	if err != nil {
		return err
	}
	defer e.leave()
	id := r.id()
	news := &store.News{Hold: store.Hold{ID: id}, Kind: kind, Name: name}
	if news.Result, err = e.Seal(id, name, value); err != nil {
		return err
	}

	var receipt store.Receipt
	wake := func() { r.Of.wake(id) }
	joined, err := e.join(ctx, len(news.Result), wake, func(ctx context.Context, tx *store.Tx) (err error) {
		receipt, err = tx.Post(ctx, news)
		return err
	})
	if !joined {
		err = e.callFor(ctx, len(news.Result), func(ctx context.Context) error {
			return store.WhileBusy(ctx, func(ctx context.Context) (err error) {
				receipt, err = e.store.Post(ctx, news)
				return err
			})
		})
		wake()
	}
	switch cancels := kind == journal.KindCancel; {
	case err != nil:
		return err
	case receipt.State == store.StateNone, receipt.State == store.StateExpired, cancels && !receipt.Resumable && receipt.State != store.StateDone:
		return ErrNotFound
	case receipt.Result == nil:
		return judge(nil)
	}
	first, err := e.Open(id, name, receipt.Result)
	switch {
	case err != nil:
		return err
	case kind == journal.KindCancel && receipt.State == store.StateDone && !bytes.Equal(first, value): // else it is this cancel, sent again
		return judge(nil)
	}
	return judge(first)
}
