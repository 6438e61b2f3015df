package idem

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

const maxScopesOfKey = 1000

// ErrNotFound means that no such key is stored. It may never have been claimed, or have been pruned.
var ErrNotFound = engine.ErrNotFound

// LookupOptions configure [Client.Lookup]. Results and inputs may hold personal data. Lookup returns
// [ErrUnreadable] if it cannot read one that was asked for.
type LookupOptions struct {
	Within
	// Results adds the saved result, those of the steps, the values of signals and the notice of an [Await].
	Results bool
	// Input adds the input of an [Operation], which is stored until it has a result.
	Input bool
}

// KeyDetail is all that is known of a key.
type KeyDetail struct {
	KeyInfo
	Steps  []StepInfo    `json:"steps"`            // in the order in which they started
	Undo   *UndoInfo     `json:"undo,omitempty"`   // nil if there is no undo, and no decision to undo
	Audit  []AuditRecord `json:"audit"`            // oldest first, those of the key's earlier lives included
	Result *Saved        `json:"result,omitempty"` // only with [LookupOptions.Results]

	Effects []EffectInfo `json:"effects,omitempty"`
	Signals []SignalInfo `json:"signals,omitempty"`
	// Remedies are the changes that would take the key further, and that it accepts at this revision.
	Remedies []Remedy `json:"remedies,omitempty"`

	// NextAttemptAt is when an [Operation] that is open or stuck is due to go on by itself.
	NextAttemptAt time.Time `json:"next_attempt_at,omitzero"`
	// Parked reports an [Operation] that waits for an operator: see [Client.Retry] and [Client.Abort].
	Parked bool            `json:"parked,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"` // only with [LookupOptions.Input]
}

// A Remedy is a change that an operator can make. Its Action and Step are as in an [AuditRecord], and
// Replace is as in a [Resolution]. Only the operator can tell whether a remedy fits what really
// happened.
type Remedy = operator.Remedy

// An AuditRecord says what an operator did to a key.
type AuditRecord struct {
	At time.Time `json:"at"`
	// Action is "reopen", "record_result", "record_step", "not_run", "retry", "abort", "signal",
	// "delete", "prune" or "purge".
	Action        string `json:"action"`
	Step          string `json:"step,omitempty"`
	PreviousState State  `json:"previous_state"`
	Actor         string `json:"actor"`
	Reason        string `json:"reason"`
}

// Lookup returns a key in each scope that has it, up to 1,000, or else [ErrNotFound].
// It needs no scope, and does not scan the table.
func (c *Client) Lookup(ctx context.Context, key string, opts LookupOptions) ([]KeyDetail, error) {
	region, err := opts.region()
	if err := cmp.Or(err, checkKey(key)); err != nil {
		return nil, err
	}
	records, audits, err := operator.Find(ctx, engine.Of(c), store.Search{
		Region: region, Key: key, Limit: maxScopesOfKey + 1,
		WithDetail: true, WithResultStart: true, WithResult: opts.Results, WithInput: opts.Input,
	})
	switch {
	case err != nil:
		return nil, err
	case len(records) == 0 && len(audits) == 0:
		return nil, ErrNotFound
	case len(records) > maxScopesOfKey:
		return nil, fmt.Errorf("pgidem: more than %d scopes have this key: name one", maxScopesOfKey)
	}

	details := make([]KeyDetail, len(records))
	for i, record := range records {
		if details[i], err = c.newKeyDetail(ctx, record, opts); err != nil {
			return nil, err
		}
	}
	return withAudits(details, key, audits), nil
}

func (c *Client) newKeyDetail(ctx context.Context, r store.Record, opts LookupOptions) (detail KeyDetail, err error) {
	detail = KeyDetail{KeyInfo: c.newKeyInfo(r), Steps: []StepInfo{}, Audit: []AuditRecord{}, Remedies: operator.Remedies(engine.Of(c), r)}
	if detail.Ending, err = c.keyEnding(ctx, r); err != nil {
		return detail, err
	}
	if err := c.addSteps(&detail, r, opts.Results); err != nil {
		return detail, err
	}
	if opts.Results && r.Result != nil {
		if detail.Result, err = c.openSaved(r, "", r.Result); err != nil {
			return detail, err
		}
	}
	if r.Registered == nil {
		return detail, nil
	}
	detail.Parked = detail.State == StateInDoubt
	if !detail.Parked && detail.State != StateRunning {
		detail.NextAttemptAt = r.Registered.DueAt.UTC()
	}
	if opts.Results && detail.Awaiting != nil {
		if detail.Awaiting.Notice, err = engine.Of(c).OpenNotice(r.ID, r.Registered.Notice); err != nil {
			return detail, err
		}
	}
	if opts.Input {
		detail.Input, err = c.openInput(r)
	}
	return detail, err
}

func (c *Client) openInput(r store.Record) (json.RawMessage, error) {
	encoded, err := engine.Of(c).OpenInput(r.ID, r.Registered.Input)
	if err != nil {
		return nil, err
	}
	input, _, err := result.Parse(encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return input, nil
}

// withAudits gives each key its records, and adds the keys of which only records are left.
func withAudits(details []KeyDetail, key string, audits []store.AuditRow) []KeyDetail {
	for _, a := range audits {
		id := newKeyID(key, a.Scope)
		i := slices.IndexFunc(details, func(d KeyDetail) bool { return d.KeyID == id })
		if i < 0 {
			i = len(details)
			gone := KeyInfo{KeyID: id, State: StateDeleted, Labels: map[string]string{}}
			details = append(details, KeyDetail{KeyInfo: gone, Steps: []StepInfo{}})
		}
		details[i].Audit = append(details[i].Audit, AuditRecord{
			At: a.At.UTC(), Action: a.Action, Step: a.Step, PreviousState: State(a.PreviousState), Actor: a.Actor, Reason: a.Reason,
		})
	}
	return details
}
