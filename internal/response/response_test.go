package response

import (
	"net/http"
	"reflect"
	"testing"
)

// These bytes are in users' databases. They may gain company, and never change.
var golden = map[string]struct {
	response Response
	stored   string
}{
	"empty":     {Response{Status: 204}, "\x10\xcc\x01\x00\x00\x00\x00"},
	"too large": {Response{Status: 200, TooLarge: true}, "\x10\xc8\x01\x01\x00\x00\x00"},
	"everything": {
		Response{
			Status:   201,
			Header:   http.Header{"Vary": {"A", "B"}, "Location": {"/1"}, "Date": nil},
			Appended: []string{"Vary"},
			Trailer:  http.Header{"Sum": {""}},
			Body:     []byte{0, 0xff},
		},
		"\x10\xc9\x01\x00" +
			"\x03" + "\x04Date\x00" + "\x08Location\x01\x02/1" + "\x04Vary\x02\x01A\x01B" +
			"\x01\x04Vary" + "\x01\x03Sum\x01\x00" + "\x00\xff",
	},
}

func TestGolden(t *testing.T) {
	for name, test := range golden {
		if got := string(Encode(test.response)); got != test.stored {
			t.Errorf("%s: Encode = %q, want %q", name, got, test.stored)
		}
		if got, err := Decode([]byte(test.stored)); err != nil || !reflect.DeepEqual(got, test.response) {
			t.Errorf("%s: Decode = %+v, %v, want %+v", name, got, err, test.response)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	bad := []string{
		"\x01{}",                       // a function's result
		"\x11\xcc\x01\x00\x00\x00\x00", // a later format
		"\x10\x63\x00\x00\x00\x00",     // status 99
		"\x10\xe8\x07\x00\x00\x00\x00", // status 1000
		"\x10\xcc\x01\x02\x00\x00\x00", // an unknown flag
		"\x10\xcc\x01\x00\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
	}
	whole := golden["everything"]
	for cut := range len(whole.stored) - len(whole.response.Body) {
		bad = append(bad, whole.stored[:cut])
	}
	for _, stored := range bad {
		if got, err := Decode([]byte(stored)); err == nil {
			t.Errorf("Decode(%q) = %+v, want an error", stored, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, test := range golden {
		f.Add([]byte(test.stored))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		first, err := Decode(stored)
		if err != nil {
			return
		}
		if second, err := Decode(Encode(first)); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
