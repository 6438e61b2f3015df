package idemhttp

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var keySpellings = map[string]string{
	`8e03978e-40d5-43e8-bc93-6894a57f9324`:   `8e03978e-40d5-43e8-bc93-6894a57f9324`,
	`"8e03978e-40d5-43e8-bc93-6894a57f9324"`: `8e03978e-40d5-43e8-bc93-6894a57f9324`,
	`1700000000000000000_aB-9_x`:             `1700000000000000000_aB-9_x`,
	" \tk\t ":                                `k`,
	`" k "`:                                  ` k `,
	`"a\"b\\c"`:                              `a"b\c`,
	`a"b\c`:                                  `a"b\c`,
	`"k";expires=1`:                          `k`,
	`k;expires=1`:                            `k;expires=1`,
	`a, b`:                                   `a, b`,
	`'k'`:                                    `'k'`,
	`Bestellung-ä`:                           `Bestellung-ä`,
	`"` + strings.Repeat(`\\`, 255) + `"`:    strings.Repeat(`\`, 255),
}

var keyRefusals = map[string]string{
	``:                       "is empty",
	` `:                      "is empty",
	`""`:                     "is empty",
	`"`:                      "RFC 9651",
	`"open`:                  "RFC 9651",
	`"a"b`:                   "RFC 9651",
	`"a", "b"`:               "RFC 9651",
	`"a\n"`:                  "RFC 9651",
	`"ä"`:                    "RFC 9651",
	`"k";a=@`:                "RFC 9651",
	`"k";a=%"%`:              "RFC 9651",
	"a\x00b":                 "control character",
	"a\tb":                   "control character",
	"a\xffb":                 "UTF-8",
	strings.Repeat("k", 256): "the limit is 255",
}

func TestKeySpellings(t *testing.T) {
	for line, want := range keySpellings {
		if got, err := parseKey([]string{line}); got != want || err != nil {
			t.Errorf("parseKey(%q) = %q, %v, want %q", line, got, err, want)
		}
	}
	for line, want := range keyRefusals {
		if got, err := parseKey([]string{line}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseKey(%q) = %q, %v, want an error that says %q", line, got, err, want)
		}
	}
}

func TestKeyOnSeveralLines(t *testing.T) {
	if got, err := parseKey([]string{`k`, `"k"`}); got != "k" || err != nil {
		t.Errorf("one key twice = %q, %v", got, err)
	}
	for _, lines := range [][]string{{"a", "b"}, {"a", ""}, {"", "a"}, {"a", "a", "A"}} {
		if got, err := parseKey(lines); err == nil {
			t.Errorf("parseKey(%q) = %q, want an error", lines, got)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	for _, lines := range []map[string]string{keySpellings, keyRefusals} {
		for line := range lines {
			f.Add(line)
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, line string) {
		key, err := parseKey([]string{line})
		if err != nil {
			return
		}
		if key == "" || len(key) > 255 || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) {
			t.Fatalf("%q gave the key %q, which cannot be stored", line, key)
		}
		if strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII }) {
			return // it has no quoted spelling
		}
		if again, err := parseKey([]string{line, `"` + escape.Replace(key) + `"`}); again != key || err != nil {
			t.Errorf("%q gave %q, and beside its quoted spelling %q, %v", line, key, again, err)
		}
	})
}
