package idem

import (
	"context"
	"errors"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

// Delete removes a key that is not running. A retry then runs the work from the start, with the same
// downstream keys. The key's audit records stay. The rules for revision, and the errors, are those of
// [Client.Resolve].
func (c *Client) Delete(ctx context.Context, id KeyID, revision string, change Change) error {
	return c.change(ctx, id, revision, operator.AuditDelete, Resolution{Change: change})
}

// A ScopeDeletion configures [Client.DeleteScope]. It must name a scope or a label.
type ScopeDeletion struct {
	Within
	Change
	// Labels narrows the deletion to the keys that have all of these.
	Labels map[string]string

	// HalfDone also deletes half-done and awaiting keys as they stand, so that their work is
	// neither finished nor undone.
	HalfDone bool

	// PurgeAudit deletes the keys' audit records too, and writes one record of the purge under the key
	// "idemctl-purges". Without Labels, it also deletes the records of keys that are gone already. The
	// role needs DELETE on idem_audit.
	PurgeAudit bool

	// UnchangedSince keeps the keys that were written later. Give it the [PruneReport.StartedAt]
	// of the dry run that the operator saw. Default: the start of this call.
	UnchangedSince time.Time
}

// DeleteScope is [Client.Delete] for all the keys of a scope or a label, with their steps and inputs.
// It keeps and counts the keys that are running, half done, awaiting or changed. It reads the whole
// table, and stops as [Client.Prune] does.
func (c *Client) DeleteScope(ctx context.Context, d ScopeDeletion) (PruneReport, error) {
	if len(d.Scopes) == 0 && len(d.Labels) == 0 {
		return PruneReport{}, errors.New("pgidem: DeleteScope needs a scope or a label")
	}
	if err := engine.CheckFilter("", nil, d.Labels); err != nil {
		return PruneReport{}, err
	}
	opts := PruneOptions{Within: d.Within, Change: d.Change, BeforeRetention: true, HalfDone: d.HalfDone}
	return c.sweep(ctx, opts, operator.Sweep{
		Audit: store.Audit{Action: operator.AuditDelete}, Erase: true, Labels: d.Labels, PurgeAudit: d.PurgeAudit, UnchangedSince: d.UnchangedSince,
	})
}
