package idem

import (
	"context"
	"errors"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/seal"
	"github.com/pgidem/pgidem/internal/store"
)

// An Ending says how a key or a step finished, without the data in its result.
type Ending struct {
	Kind   EndingKind `json:"kind"`
	Code   string     `json:"code,omitempty"`   // of a [FinalError]
	Status int        `json:"status,omitempty"` // of an HTTP response
}

// An EndingKind is what a result holds. Later versions may add more.
type EndingKind string

// The kinds.
const (
	EndedWithValue    EndingKind = "value"
	EndedWithError    EndingKind = "error"
	EndedWithResponse EndingKind = "response"
	EndedUnencodable  EndingKind = "unencodable" // the work succeeded, and its value could not be encoded
	EndedEncrypted    EndingKind = "encrypted"   // with a key that this client lacks
	EndedUnreadable   EndingKind = "unreadable"  // it is damaged, or in a newer format
)

// endingOf is nil if there is no result.
func (c *Client) endingOf(key store.Record, step string, stored []byte) *Ending {
	if stored == nil {
		return nil
	}
	switch saved, err := c.openSaved(key, step, stored); {
	case errors.Is(err, seal.ErrMissingKey):
		return &Ending{Kind: EndedEncrypted}
	case errors.Is(err, result.ErrUnencodable):
		return &Ending{Kind: EndedUnencodable}
	case err != nil:
		return &Ending{Kind: EndedUnreadable}
	case saved.Response != nil:
		return &Ending{Kind: EndedWithResponse, Status: saved.Response.Status}
	case saved.Error != nil:
		return &Ending{Kind: EndedWithError, Code: saved.Error.Code}
	default:
		return &Ending{Kind: EndedWithValue}
	}
}

// keyEnding is endingOf for a key's own result, of which a search may have read only the first bytes.
// It reads the rest if those do not tell, as with a long result that is encrypted.
func (c *Client) keyEnding(ctx context.Context, key store.Record) (*Ending, error) {
	ending := c.endingOf(key, "", key.Result)
	if ending == nil || ending.Kind != EndedUnreadable || len(key.Result) == key.ResultBytes {
		return ending, nil
	}
	whole, err := operator.ReadResult(ctx, engine.Of(c), key)
	return c.endingOf(key, "", whole), err
}
