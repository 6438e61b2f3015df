package fingerprint_test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/pgidem/pgidem/internal/fingerprint"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

type request struct{ method, target, contentType, encoding, body string }

func (q request) build() *http.Request {
	r := httptest.NewRequest(cmp.Or(q.method, http.MethodPost), cmp.Or(q.target, "/charges"), nil)
	if q.contentType != "" {
		r.Header.Set("Content-Type", q.contentType)
	}
	if q.encoding != "" {
		r.Header.Set("Content-Encoding", q.encoding)
	}
	return r
}

func (q request) sum() []byte { return fingerprint.Request(q.build(), []byte(q.body)) }

func at(target string) request { return request{target: target} }

func typed(contentType, body string) request { return request{contentType: contentType, body: body} }

func part(name, content string) string {
	return fmt.Sprintf("Content-Disposition: form-data; name=%q\r\n\r\n%s", name, content)
}

func upload(boundary string, parts ...string) request {
	line := "--" + boundary
	body := line + "\r\n" + strings.Join(parts, "\r\n"+line+"\r\n") + "\r\n" + line + "--\r\n"
	return typed("multipart/form-data; boundary="+boundary, body)
}

func (q request) replace(old, with string) request {
	q.contentType, q.body = strings.Replace(q.contentType, old, with, 1), strings.Replace(q.body, old, with, 1)
	return q
}

func nested(depth int, space string) request {
	return typed(jsonType, strings.Repeat(`{"a":`+space, depth)+"1"+strings.Repeat("}", depth))
}

// The requests in a row match each other, and none in another row.
func TestRequest(t *testing.T) {
	a, b := part("a", "1"), part("b", "2")
	braces := `\"` + strings.Repeat("{", 200)
	rows := [][]request{
		{{}, at("/ch%61rges"), at("/charges?"), at("http://example.com/charges")},
		{{method: http.MethodPatch}},
		{at("/charges/")}, {at("/Charges")}, {at("/charges/1")}, {at("/charges/2")},
		{at("/a/b")}, {at("/a%2Fb"), at("/a%2fb")}, {at("/a%252Fb")}, {at("/a//b")},
		{at("/é%2Fb"), at("/%C3%A9%2Fb")}, {at("/é/b")},

		{at("/charges?dry=1")}, {at("/charges?dry=")}, {at("/charges?dry")}, {at("/charges?dry%3D1")},
		{at("/?a=1&b=x+y&a=2"), at("/?b=x%20y&%61=1&a=2")}, {at("/?a=2&b=x+y&a=1")}, {at("/?a=1&b=x%2By&a=2")},
		{at("/?a=1;b")}, {at("/?a=1%3Bb")}, {at("/?a=%zz")}, {at("/?a=%25zz")},

		{
			typed(jsonType, `{"a":"é/","b":[1,2]}`),
			typed(jsonType, "{\r\n\t\"b\": [1, 2], \"a\": \"\\u00E9\\/\"}\n"),
			typed(`Application/JSON; Charset="UTF-8"`, `{"b":[1,2],"a":"é/"}`),
		},
		{typed(jsonType, `{"a":"é/","b":[2,1]}`)},
		{typed("application/merge-patch+json", `{"a":1,"b":2}`), typed("application/merge-patch+json", `{"b":2,"a":1}`)},
		{typed(jsonType, `{"a":1,"b":2}`)}, {typed(jsonType+";v=2", `{"a":1,"b":2}`)},
		{typed(jsonType, "9007199254740992")}, {typed(jsonType, "9007199254740993")},
		{typed(jsonType, "1")}, {typed(jsonType, "1.0")}, {typed(jsonType, "0")}, {typed(jsonType, "-0")},
		{typed(jsonType, `{"a":1,"a":2}`)}, {typed(jsonType, `{"a":2,"a":1}`)}, {typed(jsonType, `{"a":2}`)},
		{typed(jsonType, "\"\xff\"")}, {typed(jsonType, `"\ud800"`)}, {typed(jsonType, `"\ufffd"`)},
		{typed(jsonType, "{}")}, {typed(jsonType, "{}{}")}, {typed(jsonType, "\ufeff{}")}, {typed(jsonType, "")},
		{typed(jsonType+";charset=latin1", `"é"`), typed(jsonType+";charset=LATIN1", `"é"`)},
		{typed(jsonType+";charset=latin1", `"\u00e9"`)},
		{typed("", "{}")}, {typed("", "{ }")}, {typed("text/plain", "{}")}, {typed("not a type", "{}")},
		{{contentType: jsonType, encoding: "gzip", body: "{}"}}, {{contentType: jsonType, encoding: "gzip", body: "{ }"}},
		{nested(100, ""), nested(100, " ")}, {nested(101, "")}, {nested(101, " ")},
		{typed(jsonType, `["`+braces+`"]`), typed(jsonType, `[ "`+braces+`" ]`)},

		{typed(formType, "a=1&b=x+y"), typed(formType+"; charset=UTF-8", "b=x%20y&a=1")},
		{typed(formType, "a=1&a=2")}, {typed(formType, "a=2&a=1")}, {typed(formType, "a=1%26a=2")},
		{typed(formType, `{"phone":"+1"}`)}, {typed(formType, `{"phone":" 1"}`)},
		{typed(formType, strings.Repeat("a&", 9999)+"b"), typed(formType, "b"+strings.Repeat("&a", 9999))},
		{typed(formType, strings.Repeat("a&", 10000)+"b")}, {typed(formType, "b"+strings.Repeat("&a", 10000))},

		{upload("x", a, b), upload("----Other", a, b), upload("y", b, a)},
		{upload("x", a, part("b", "3"))}, {upload("x", a, part("c", "2"))},
		{upload("x", a, part("a", "2"))}, {upload("x", part("a", "2"), a)},
		{upload("x", a, "Content-Type: image/png\r\n"+b)},
		{upload("x", a, b).replace(`"b"`, `"b"; filename="b.txt"`)},
		{upload("x", a, b).replace("--x--", "")},
		{upload("x", a, b).replace("--x\r\n", "before\r\n--x\r\n")},
		{upload("x", a, b).replace("--x--", "--x--\r\nafter\r\n--x--")},
		{upload("x", a, b).replace("boundary=x", "boundary=y")},
		{upload("x", a, b).replace("multipart/form-data", "multipart/mixed"), upload("y", a, b).replace("multipart/form-data", "multipart/mixed")},
		{upload("x", b, a).replace("multipart/form-data", "multipart/mixed")},
	}
	seen := map[string]request{}
	for _, row := range rows {
		sum := row[0].sum()
		if other, taken := seen[string(sum)]; taken {
			t.Errorf("%.200q and %.200q collide", row[0], other)
		}
		seen[string(sum)] = row[0]
		for _, q := range row[1:] {
			if !bytes.Equal(q.sum(), sum) {
				t.Errorf("%.200q and %.200q differ", row[0], q)
			}
		}
	}
}

func TestRequestKeepsAStrippedPrefix(t *testing.T) {
	var got []byte
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = fingerprint.Request(r, nil) })
	http.StripPrefix("/live", handler).ServeHTTP(httptest.NewRecorder(), at("/live/charges").build())

	direct := at("/live/charges").build()
	direct.RequestURI = "" // as from http.NewRequest
	if !bytes.Equal(got, fingerprint.Request(direct, nil)) {
		t.Error("the prefix is not covered")
	}
}

func TestRequestMemory(t *testing.T) {
	const size = 10 << 20
	var members strings.Builder
	for i := size; members.Len() < size; i-- {
		fmt.Fprintf(&members, `"%x":0,`, i)
	}
	long := strings.Repeat("a", size)
	for name, q := range map[string]request{
		"many members": typed(jsonType, "{"+members.String()+`"":0}`),
		"deep":         typed(jsonType, strings.Repeat(`{"b":0,"a":`, 9000)+`"`+long+`"`+strings.Repeat("}", 9000)),
		"many fields":  typed(formType, strings.Repeat("&", size)),
		"long field":   typed(formType, "a=+"+long),
		"many parts":   upload("x", strings.Repeat("\r\n\r\n--x\r\n", size/9)+"\r\n"),
		"long part":    upload("x", part("file", long)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		q.sum()
		runtime.ReadMemStats(&after)
		times := (after.TotalAlloc - before.TotalAlloc) / size
		t.Logf("%s: allocated %d times its size", name, times)
		if times > 100 { // sorting a million members makes about 55, mostly garbage
			t.Fail()
		}
	}
}
