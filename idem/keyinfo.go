package idem

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

// A State is what a stored key means now. Later versions may add more.
type State string

// The states.
const (
	StateRunning State = "running"  // an attempt holds a live lease
	StateDone    State = "done"     // its result is saved
	StateOpen    State = "open"     // it is reserved, or was released after a failure: a retry runs
	StateStuck   State = "stuck"    // its holder died: a retry takes over
	StateInDoubt State = "in_doubt" // it is refused until [Client.Resolve] settles it
	StateRevoked State = "revoked"  // an agent's intent that was taken back
	StateExpired State = "expired"  // it is past its retention, so new again, and waits for [Client.Prune]

	// StateAwaiting is that of an operation in an [Await]. It goes on with its signal, or its timeout.
	StateAwaiting State = "awaiting"

	// StateDeleted is for [Client.Lookup] only: the key is gone, and its audit records remain.
	StateDeleted State = "deleted"
)

var storedStates = []State{StateRunning, StateDone, StateOpen, StateStuck, StateInDoubt, StateRevoked, StateExpired, StateAwaiting}

// A KeyID names one stored key.
type KeyID struct {
	Key       string `json:"key"`
	Scope     string `json:"scope"`
	Namespace string `json:"namespace"` // as in [Call]
}

// DownstreamKey returns what [DownstreamKey] gave the key's attempts for name, to look up at the provider.
func (id KeyID) DownstreamKey(name string) string {
	return engine.DownstreamKey(engine.Namespace(id.Namespace), id.Scope, id.Key, name).String()
}

func newKeyID(key, storedScope string) KeyID {
	namespace, scope := engine.SplitScope(storedScope)
	return KeyID{Key: key, Scope: scope, Namespace: string(namespace)}
}

// KeyInfo describes a key for an operator. Its times are the database's, in UTC.
type KeyInfo struct {
	KeyID
	State State `json:"state"`
	// Revision changes whenever the key is written. [Client.Resolve] and [Client.Delete] need it.
	Revision string `json:"revision"`

	Operation  string            `json:"operation"`
	Owner      string            `json:"owner"` // host and process of the last attempt
	Attempts   int               `json:"attempts"`
	AtMostOnce bool              `json:"at_most_once"`
	HalfDone   bool              `json:"half_done"` // stuck, in doubt, or open with a step or an input
	Labels     map[string]string `json:"labels"`
	LastError  string            `json:"last_error"`
	// Ending is nil if the key has no result. [Client.List] sets it only with [ListOptions.Endings].
	Ending *Ending `json:"ending,omitempty"`
	// Awaiting is what an awaiting key waits for, until its signal comes or its time is up. It has
	// the notice only with [LookupOptions.Results].
	Awaiting *Awaiting `json:"awaiting,omitempty"`

	AgeSeconds float64   `json:"age_seconds"` // since CreatedAt
	CreatedAt  time.Time `json:"created_at,omitzero"`
	ClaimedAt  time.Time `json:"claimed_at,omitzero"` // by the last attempt, if there was one
	UpdatedAt  time.Time `json:"updated_at,omitzero"`
	// LeaseUntil is when the lease ends or ended. It is zero if the last attempt gave the key up.
	LeaseUntil time.Time `json:"lease_until,omitzero"`
	// RetryUntil is the last time at which unfinished work may be retried. Afterwards the key is in
	// doubt. It is zero for a key that is not running, awaiting or half done.
	RetryUntil time.Time `json:"retry_until,omitzero"`
	// ExpiresAt is when the key is new again. It is zero for a key that is running, awaiting or half
	// done.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

func (c *Client) newKeyInfo(r store.Record) KeyInfo {
	info := KeyInfo{
		KeyID: newKeyID(r.Key, r.Scope), State: State(r.State), Revision: operator.Revision(r.Version),
		Operation: r.Operation, Owner: r.Owner, Attempts: r.Attempts, AtMostOnce: r.AtMostOnce,
		HalfDone: operator.HalfDone(r.State, r.Resumable), Labels: r.Labels, LastError: engine.Of(c).OpenError(r.ID, r.LastError),
		AgeSeconds: seconds(r.ReadAt.Sub(r.CreatedAt)), CreatedAt: r.CreatedAt.UTC(), UpdatedAt: r.UpdatedAt.UTC(),
	}
	if r.Attempts > 0 {
		info.ClaimedAt = r.ClaimedAt.UTC()
	}
	if r.Wait.Name != "" {
		info.Awaiting = &Awaiting{Name: r.Wait.Name, Until: r.Wait.Until.UTC()}
	}
	if r.Held {
		info.LeaseUntil = r.LeaseUntil.UTC()
	}
	if info.HalfDone || info.State == StateRunning || info.State == StateAwaiting {
		info.RetryUntil = r.RetryUntil.UTC()
	} else {
		info.ExpiresAt = r.ExpiresAt.UTC()
	}
	return info
}

func seconds(age time.Duration) float64 { return float64(max(age, 0).Milliseconds()) / 1000 }

// Within narrows an operator's call to some scopes. The zero value means all of them.
type Within struct {
	// Namespace is as in [Call]. "operation" selects every operation, and "" every namespace.
	Namespace string
	Scopes    []string // none for all; "" is the empty scope
}

func (w Within) region() (region store.Region, err error) {
	switch namespace := engine.Namespace(w.Namespace); namespace {
	case "":
	case engine.Operations:
		region.Prefix = w.Namespace + "/"
	default:
		region.Prefix, err = namespace.StoredScope(""), namespace.Check()
	}
	if len(w.Scopes) > 0 {
		region.Scopes = w.Scopes
	}
	return region, cmp.Or(err, engine.CheckFilter("", w.Scopes, nil))
}

func checkKey(key string) error {
	if err := engine.CheckName("the key", key); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return nil
}
