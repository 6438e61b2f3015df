package fingerprint_test

import (
	"bytes"
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/pgidem/pgidem/internal/fingerprint"
)

func FuzzRequest(f *testing.F) {
	multipart := upload("x", part("a", "1"))
	f.Add("/a%2Fb", "a=1", multipart.contentType, []byte(multipart.body))
	f.Add("*", "%", jsonType, []byte(`{"b":1, "a":2}`))
	f.Add("", ";", formType, []byte("b=1&a"))
	f.Fuzz(func(t *testing.T, target, query, contentType string, body []byte) {
		r := typed(contentType, "").build()
		r.RequestURI, r.URL.RawQuery = target, query
		original := bytes.Clone(body)
		sum := fingerprint.Request(r, body)
		if !bytes.Equal(body, original) {
			t.Fatal("the body was changed")
		}
		if !fingerprint.Known(sum) || !bytes.Equal(sum, fingerprint.Request(r, body)) {
			t.Fatalf("%x is malformed or unstable", sum)
		}
	})
}

// Bodies may match only if a handler would read the same from them.
func FuzzMatchesMeanTheSame(f *testing.F) {
	f.Add(`{"a":1,"b":"\u0041"}`, `{"b":"A", "a":1}`)
	f.Add("a=1&b=+", "b=%20&a=1")
	decode := func(body string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(body))
		decoder.UseNumber()
		if decoder.Decode(&value) != nil {
			return []byte(body)
		}
		return value
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if bytes.Equal(typed(jsonType, a).sum(), typed(jsonType, b).sum()) && !reflect.DeepEqual(decode(a), decode(b)) {
			t.Error("different JSON matches")
		}
		first, _ := url.ParseQuery(a)
		second, _ := url.ParseQuery(b)
		if bytes.Equal(typed(formType, a).sum(), typed(formType, b).sum()) && !reflect.DeepEqual(first, second) {
			t.Error("different forms match")
		}
	})
}

func FuzzUpload(f *testing.F) {
	f.Add("abc", "abd")
	f.Add("\r\n", "\r\n--")
	f.Fuzz(func(t *testing.T, a, b string) {
		if strings.Contains(a+b, "--first") || strings.Contains(a+b, "--second") {
			t.Skip("a client picks a boundary that is not in the content")
		}
		match := bytes.Equal(upload("first", part("file", a)).sum(), upload("second", part("file", b)).sum())
		if match != (a == b) {
			t.Errorf("match is %v", match)
		}
	})
}
