package idemhttp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// input leaves a copy of the body in r, which must be our own.
func (h *operationHandler[In, Out]) input(w http.ResponseWriter, r *http.Request) (in In, _ *Problem) {
	body, problem := h.guard.readBody(w, r)
	if problem != nil {
		return in, problem
	}
	if len(body) == 0 && r.ContentLength > 0 {
		return in, misconfigured(errBodyTaken)
	}
	if len(body) > 0 || h.cfg.Prepare == nil {
		if err := decodeStrictly(body, &in); err != nil {
			return in, final(http.StatusBadRequest, CodeRequestInvalid, err,
				fmt.Sprintf("The request's body cannot be used, and nothing was done: %v.", err))
		}
	}
	if h.cfg.Prepare != nil {
		r.Body = holdBody(body)
		if err := h.cfg.Prepare(r, &in); err != nil {
			return in, malformed(err)
		}
	}
	return in, nil
}

// decodeStrictly refuses what encoding/json would pass over, leaving the work to run on a zero or a
// guess: null, a misspelt or repeated member, and bytes that are not UTF-8. Its errors are for the caller.
func decodeStrictly(body []byte, in any) error {
	value := jsontext.Value(bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))))
	if len(value) == 0 || value.Kind() == 'n' && value.IsValid() {
		return errors.New("it is empty, and should be JSON")
	}
	if _, err := jsontext.AppendFormat(nil, value); err != nil {
		return fmt.Errorf("it is not JSON in UTF-8: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}

	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	err := decoder.Decode(in)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // whose own text names the server's types
		what := "it"
		if misfit.Field != "" {
			what = fmt.Sprintf("the field %q", misfit.Field)
		}
		if number, ok := strings.CutPrefix(misfit.Value, "number "); ok {
			return fmt.Errorf("%s cannot be %.40s: send a number in its range, and a whole one without a point or an exponent", what, number)
		}
		return fmt.Errorf("%s cannot be a JSON %s", what, misfit.Value)
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
