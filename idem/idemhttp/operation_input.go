package idemhttp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// strictly reads JSON as encoding/json does, but refuses what that would pass over, leaving the work
// to run on a zero or a guess.
var strictly = jsonv2.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv1.UnmarshalArrayFromAnyLength(false),
	jsontext.AllowDuplicateNames(false), // also two spellings of one field's name
	jsontext.AllowInvalidUTF8(false),
	jsonv2.RejectUnknownMembers(true),
	jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(decodeNullOrNumber)),
)

// input decodes and prepares the body. It leaves a copy of the body in r, which must be our own.
func (h *operationHandler[In, Out]) input(w http.ResponseWriter, r *http.Request) (in In, _ *Problem) {
	body, problem := h.guard.readBody(w, r)
	if problem != nil {
		return in, problem
	}
	if len(body) == 0 && r.ContentLength > 0 {
		return in, misconfigured(errBodyTaken)
	}
	r.ContentLength = int64(len(body)) // which a chunked request lacks
	if len(body) > 0 || h.cfg.Prepare == nil {
		if err := decodeStrictly(body, &in); err != nil {
			return in, final(http.StatusBadRequest, CodeRequestInvalid, err,
				fmt.Sprintf("The request's body cannot be used, and nothing was done: %v.", err))
		}
	}
	if h.cfg.Prepare != nil {
		r.Body = inMemory(body)
		if err := h.cfg.Prepare(r, &in); err != nil {
			return in, malformed(err)
		}
	}
	return in, nil
}

// decodeNullOrNumber refuses a null that the target would take for zero, and keeps the digits of a
// number that has no Go type. It leaves every other value to the decoder.
func decodeNullOrNumber(decoder *jsontext.Decoder, target any) error {
	switch decoder.PeekKind() {
	case 'n':
		if zero, err := json.Marshal(target); err == nil && string(zero) != "null" {
			_, err := decoder.ReadToken() // so that the pointer leads to it
			return cmp.Or(err, fmt.Errorf("%q cannot be null: send a value, or leave the member out", strings.TrimPrefix(string(decoder.StackPointer()), "/")))
		}
	case '0':
		if untyped, ok := target.(*any); ok {
			digits, err := decoder.ReadValue()
			*untyped = json.Number(digits)
			return err
		}
	}
	if number, ok := target.(*json.Number); ok {
		value, err := decoder.ReadValue()
		return cmp.Or(err, json.Unmarshal(value, number))
	}
	return errors.ErrUnsupported
}

// decodeStrictly words its errors for the caller. The decoder's own name the server's types.
func decodeStrictly(body []byte, in any) error {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 || string(body) == "null" {
		return errors.New("it is empty, and should be JSON")
	}
	err := jsonv2.Unmarshal(body, in, strictly)
	if err == nil {
		return nil
	}
	reason := strings.TrimPrefix(err.Error(), "json: ")
	if syntax, ok := errors.AsType[*jsonv1.SyntaxError](err); ok {
		at := min(int(syntax.Offset), len(body))
		around := bytes.ToValidUTF8(body[max(at-30, 0):min(at+30, len(body))], []byte("?"))
		return fmt.Errorf("it is not JSON in UTF-8 that names each field once: %s, near `%s`", reason, around)
	}
	misfit, ok := errors.AsType[*jsonv1.UnmarshalTypeError](err)
	if !ok {
		return errors.New(reason)
	}
	what := "it"
	if misfit.Field != "" {
		what = fmt.Sprintf("the field %q", misfit.Field)
	}
	if number, ok := strings.CutPrefix(misfit.Value, "number "); ok {
		return fmt.Errorf("%s cannot be %.40s: send a number in its range, and a whole one without a point or an exponent", what, number)
	}
	return fmt.Errorf("%s cannot be a JSON %s", what, misfit.Value)
}
