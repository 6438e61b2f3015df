package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgidem/pgidem/idem"
)

// outcomeFlags say what became of a key's work.
type outcomeFlags struct {
	reopen, replace    bool
	step               string
	result, resultFile string
	final              idem.SavedError
	status             int
	headers            []string
	body, bodyFile     string
}

func (f *outcomeFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.reopen, "reopen", false, "let a retry run the work")
	flags.BoolVar(&f.replace, "replace", false, "correct an operator's result, one that could not be encoded, or a step's final error")
	flags.StringVar(&f.step, "step", "", "record --result for the step with this `name`, and reopen the key")
	flags.StringVar(&f.result, "result", "", "record this `JSON` as what the function returned")
	flags.StringVar(&f.resultFile, "result-file", "", "read --result from this `file`")
	flags.StringVar(&f.final.Code, "error-code", "", "record a FinalError with this `code`")
	flags.StringVar(&f.final.Message, "error-message", "", "the FinalError's `message`")
	flags.IntVar(&f.status, "status", 0, "record an HTTP response with this status `code`")
	flags.StringArrayVar(&f.headers, "header", nil, "a header of the response, as `'Name: value'` (may be repeated)")
	flags.StringVar(&f.body, "body", "", "the `text` of the response; if it is JSON, Content-Type defaults to application/json")
	flags.StringVar(&f.bodyFile, "body-file", "", "read --body from this `file`")
}

func (f *outcomeFlags) resolution(flags *pflag.FlagSet) (idem.Resolution, error) {
	given := func(names ...string) bool { return slices.ContainsFunc(names, flags.Changed) }
	value, final, response := given("result", "result-file"), given("error-code", "error-message"), given("status", "header", "body", "body-file")
	forStep := given("step")
	if forStep && (f.step == "" || !value) {
		return idem.Resolution{}, usageErrorf("--step needs the step's name, and --result with the JSON of what it returns")
	}
	forms := []bool{f.reopen && !forStep, value, final, response}
	if len(slices.DeleteFunc(forms, func(chosen bool) bool { return !chosen })) != 1 {
		return idem.Resolution{}, usageErrorf("say what became of the work, with exactly one of --reopen, --result, --status and --error-code")
	}

	r := idem.Resolution{Reopen: f.reopen || forStep, Step: f.step, Result: &idem.Saved{}, Replace: f.replace}
	var err error
	switch {
	case value:
		r.Result.Value, err = f.value()
	case response:
		r.Result.Response, err = f.response()
	case final && f.final.Code == "":
		err = usageErrorf("--error-code is missing: give the code that the application's FinalError would have")
	case final:
		r.Result.Error = &f.final
	default:
		r.Result = nil
	}
	return r, err
}

func (f *outcomeFlags) value() (json.RawMessage, error) {
	value, err := textOrFile("result", f.result, f.resultFile)
	value = bytes.TrimPrefix(value, []byte("\ufeff")) // some editors begin a file with one
	if err == nil && !json.Valid(value) {
		err = usageErrorf(`--result is not valid JSON: a string needs its quotes, as in '"ch_1"'`)
	}
	return value, err
}

func (f *outcomeFlags) response() (*idem.SavedResponse, error) {
	if f.status == 0 {
		return nil, usageErrorf("--status is missing: give the response's status code")
	}
	header := http.Header{}
	for _, field := range f.headers {
		name, value, ok := strings.Cut(field, ":")
		if !ok {
			return nil, usageErrorf("--header %q has no value: write it as 'Name: value'", field)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	body, err := textOrFile("body", f.body, f.bodyFile)
	return newSavedResponse(f.status, header, body), err
}

func newSavedResponse(status int, header http.Header, body []byte) *idem.SavedResponse {
	if header["Content-Type"] == nil && json.Valid(body) {
		header.Set("Content-Type", "application/json")
	}
	return &idem.SavedResponse{Status: status, Header: header, Body: body}
}

func textOrFile(flag, text, file string) ([]byte, error) {
	switch {
	case file == "":
		return []byte(text), nil
	case text != "":
		return nil, usageErrorf("give --%[1]s or --%[1]s-file, not both", flag)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, usageErrorf("--%s-file: %w", flag, err)
	}
	return content, nil
}
