package idemtest

import (
	"bytes"
	"mime"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// changeBody returns a body that asks for something else and, as far as can be told, is still valid.
func changeBody(contentType string, body []byte) []byte {
	if len(body) == 0 || jsontext.Value(body).IsValid() {
		return changeJSON(body)
	}
	end := len(body)
	if _, params, _ := mime.ParseMediaType(contentType); params["boundary"] != "" {
		// What follows the closing boundary means nothing.
		if closing := bytes.LastIndex(body, []byte("\r\n--"+params["boundary"])); closing >= 0 {
			end = closing
		}
	}
	return slices.Concat(body[:end], []byte("1"), body[end:])
}

// changeJSON alters the first number, or else the first string that is not a member's name.
func changeJSON(body []byte) []byte {
	changed := []byte(`{"changed":1}`) // for a body with neither, which therefore differs from this
	decoder := jsontext.NewDecoder(bytes.NewReader(body))
	for foundString := false; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return changed
		}
		last := decoder.InputOffset() - 1
		container, length := decoder.StackIndex(decoder.StackDepth())
		isName := container == '{' && length%2 == 1
		switch {
		case token.Kind() == '0':
			changed = bytes.Clone(body)
			changed[last] = '1' + (body[last]-'0')%9 // the next digit, and never a zero
			return changed
		case token.Kind() == '"' && !isName && !foundString:
			changed, foundString = slices.Concat(body[:last], []byte("1"), body[last:]), true
		}
	}
}
