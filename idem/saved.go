package idem

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/response"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

// Saved is a result as an operator reads or records it. Exactly one field is set: Response for a
// key of the "http" namespace, and Value or Error otherwise. For a step, only a Value can be recorded.
type Saved struct {
	Value    json.RawMessage `json:"value,omitempty"` // what the function returned
	Error    *SavedError     `json:"error,omitempty"`
	Response *SavedResponse  `json:"response,omitempty"`
}

// SavedError is a saved [FinalError].
type SavedError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// SavedResponse is a saved HTTP response.
type SavedResponse struct {
	Status   int         `json:"status"`
	Header   http.Header `json:"header,omitempty"`
	Body     []byte      `json:"body_base64,omitempty"`
	TooLarge bool        `json:"too_large,omitempty"` // the body was not kept
}

func (id KeyID) holdsResponse(step string) bool {
	return id.Namespace == string(engine.HTTP) && step == ""
}

func (c *Client) openSaved(key store.Record, step string, stored []byte) (*Saved, error) {
	encoded, err := engine.Of(c).Open(key.ID, step, stored)
	if err != nil {
		return nil, err
	}
	var saved Saved
	if newKeyID(key.Key, key.Scope).holdsResponse(step) {
		var r response.Response
		r, err = response.Decode(encoded)
		saved.Response = &SavedResponse{Status: r.Status, Header: r.Header, Body: r.Body, TooLarge: r.TooLarge}
	} else {
		var final *FinalError
		saved.Value, final, err = result.Parse(encoded)
		saved.Error = (*SavedError)(final)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return &saved, nil
}

func (s *Saved) encode(asResponse, forStep bool) ([]byte, error) {
	hasValue, hasError := s.Value != nil, s.Error != nil
	switch {
	case asResponse && (s.Response == nil || hasValue || hasError):
		return nil, errors.New("this key's result is an HTTP response: give a status, headers and a body, and nothing else")
	case asResponse:
		return s.Response.encode()
	case forStep && (s.Response != nil || hasError):
		return nil, errors.New("a step's result is the JSON of what its function returns: give that, and nothing else")
	case s.Response != nil || hasValue == hasError:
		return nil, errors.New("this key's result is the JSON of what its function returns, or a final error: give one of those")
	case hasError:
		return result.EncodeFinal((*FinalError)(s.Error)), nil
	case !json.Valid(s.Value) || !utf8.Valid(s.Value):
		return nil, errors.New(`the result is not valid JSON: a string needs its quotes, as in '"ch_1"'`)
	default:
		return result.Encode(s.Value)
	}
}

func (r *SavedResponse) encode() ([]byte, error) {
	switch {
	case r.Status < 200 || r.Status > 599:
		return nil, fmt.Errorf("the status is %d, and must be between 200 and 599", r.Status)
	case len(r.Body) > 0 && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified):
		return nil, fmt.Errorf("a %d response has no body", r.Status)
	}
	header := http.Header{}
	for name, values := range r.Header {
		for _, value := range values {
			if name == "" || strings.ContainsFunc(name, isNotInToken) || strings.ContainsFunc(value, unicode.IsControl) {
				return nil, fmt.Errorf("the header %q has a character that HTTP does not allow", name)
			}
			header.Add(name, value)
		}
	}
	for name := range header {
		if response.IsPrivate(name) || name == "Content-Length" {
			return nil, fmt.Errorf("the header %s is never saved: leave it out", name)
		}
	}
	return response.Encode(response.Response{Status: r.Status, Header: header, Body: r.Body, TooLarge: r.TooLarge}), nil
}

func isNotInToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}
