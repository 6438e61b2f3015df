package idem

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
)

const maxScopesOfKey = 1000

// ErrNotFound means that no such key is stored. It may never have been claimed, or have been pruned.
var ErrNotFound = engine.ErrNotFound

// LookupOptions configure [Client.Lookup].
type LookupOptions struct {
	Within
	// Results adds the saved result and those of the steps, which may hold personal data.
	// One that cannot be read is an [ErrUnreadable].
	Results bool
}

// KeyDetail is all that is known of a key.
type KeyDetail struct {
	KeyInfo
	Steps  []StepInfo    `json:"steps"` // in the order in which they started
	Audit  []AuditRecord `json:"audit"` // oldest first, those of the key's earlier lives included
	Result *Saved        `json:"result,omitempty"`
}

// StepInfo describes a step that has started.
type StepInfo struct {
	Name string `json:"name"`
	// DownstreamKey is the one for the step's name. See [KeyID.DownstreamKey] for other names.
	DownstreamKey string    `json:"downstream_key"`
	StartedAt     time.Time `json:"started_at"`
	FinishedAt    time.Time `json:"finished_at,omitzero"`
	Result        *Saved    `json:"result,omitempty"`
}

// An AuditRecord says what an operator did to a key.
type AuditRecord struct {
	At time.Time `json:"at"`
	// Action is "reopen", "record_result", "record_step", "delete" or "prune".
	Action        string `json:"action"`
	Step          string `json:"step,omitempty"`
	PreviousState State  `json:"previous_state"`
	Actor         string `json:"actor"`
	Reason        string `json:"reason"`
}

// Lookup returns a key in each scope that has it, up to 1,000, or else [ErrNotFound].
// It needs no scope, and does not scan the table.
func (c *Client) Lookup(ctx context.Context, key string, opts LookupOptions) ([]KeyDetail, error) {
	search, err := opts.searchFor(key)
	if err != nil {
		return nil, err
	}
	search.WithResult = opts.Results
	records, audits, err := operator.Find(ctx, engine.Of(c), search)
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
		if details[i], err = c.newKeyDetail(record, opts.Results); err != nil {
			return nil, err
		}
	}
	return withAudits(details, key, audits), nil
}

func (c *Client) newKeyDetail(r operator.Record, results bool) (_ KeyDetail, err error) {
	detail := KeyDetail{KeyInfo: newKeyInfo(r), Steps: []StepInfo{}, Audit: []AuditRecord{}}
	for _, stored := range r.Steps {
		if !stored.Started || stored.Name == engine.DecisionStep {
			continue
		}
		step := StepInfo{Name: stored.Name, DownstreamKey: detail.DownstreamKey(stored.Name), StartedAt: stored.StartedAt.UTC()}
		if stored.Result != nil {
			step.FinishedAt = stored.UpdatedAt.UTC()
			if results {
				if step.Result, err = c.openSaved(r, stored.Name, stored.Result); err != nil {
					return KeyDetail{}, err
				}
			}
		}
		detail.Steps = append(detail.Steps, step)
	}
	if r.Result != nil {
		detail.Result, err = c.openSaved(r, "", r.Result)
	}
	return detail, err
}

// withAudits gives each key its records, and adds the keys of which only records are left.
func withAudits(details []KeyDetail, key string, audits []operator.AuditRow) []KeyDetail {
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
