package idemmcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// MetaReplayed is the key in a result's _meta that is true if an earlier call produced the result.
const MetaReplayed = "io.github.pgidem/replayed"

const (
	metaIntent = "io.github.pgidem/intent"
	maxIDBytes = 255
)

// An Intent is what a host sends with every call for one action, re-issued calls included.
// Its JSON is the value of _meta["io.github.pgidem/intent"].
//
// With only an ID it names an intent that the server's application has confirmed, or that the tool
// may ask the user about. With all fields it says that the host's user has confirmed already,
// which counts under [Config.TrustHost].
type Intent struct {
	// ID is new for each action: 1 to 255 bytes of UTF-8 with no control character.
	ID string `json:"id"`

	// Tool is the name of the tool that the user confirmed.
	Tool string `json:"tool,omitempty"`

	// Arguments is the JSON object that the user confirmed. It travels as text, because numbers in
	// _meta are rounded to float64.
	Arguments string `json:"arguments,omitempty"`

	// ConfirmedAt is when the user confirmed. It stays the same in re-issued calls, so that an old
	// one cannot run again once its result has been forgotten.
	ConfirmedAt time.Time `json:"confirmedAt,omitzero"`
}

// Meta returns the value for [mcp.CallToolParams.Meta].
func (i Intent) Meta() mcp.Meta { return mcp.Meta{metaIntent: i} }

// intentIn returns the zero Intent if meta has none.
func intentIn(meta mcp.Meta) (Intent, error) {
	var i Intent
	value := meta[metaIntent]
	if value == nil {
		return i, nil
	}
	err := remarshal(value, &i)
	switch complete := i.Tool != "" && i.Arguments != "" && !i.ConfirmedAt.IsZero(); {
	case err != nil:
		return i, fmt.Errorf("it must be an object of strings, with arguments as JSON text and confirmedAt in RFC 3339: %w", err)
	case i.ID == "":
		return i, errors.New("it has no id")
	case len(i.ID) > maxIDBytes || strings.ContainsFunc(i.ID, unicode.IsControl):
		// The core would refuse it too, but only after the user had been asked.
		return i, fmt.Errorf("its id must have at most %d bytes, and no control character", maxIDBytes)
	case !complete && i != (Intent{ID: i.ID}):
		return i, errors.New("it must have all of tool, arguments and confirmedAt, or none")
	default:
		return i, nil
	}
}

func remarshal[T any](from any, to *T) error {
	encoded, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, to)
}
