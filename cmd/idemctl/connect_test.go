package main

import (
	"strings"
	"testing"
)

// These URLs name no server of the test's, so they are only parsed.
func TestAURLWhosePasswordWouldLeakIsRefused(t *testing.T) {
	for url, wantFix := range map[string]string{
		"postgres://app:p@hunter2@db/shop":                    "%40",
		"postgresql://app:12/hunter2@db/shop":                 "%2F",
		"postgres//app:hunter2@db/shop?sslmode=disable":       "postgres://",
		"jdbc:postgresql://db/shop?user=app&password=hunter2": "postgres://",
		"postgres://app:p%40%2Fhunter2@db/shop":               "",
		"postgres://db/shop?user=app@example.com":             "",
		"host=/run/postgresql user=app password=p@/:hunter2":  "",
	} {
		switch _, err := parseURL(url); {
		case (err == nil) != (wantFix == ""):
			t.Errorf("%s: the error is %v, want the fix %q", url, err, wantFix)
		case err != nil && (!strings.Contains(explain(err), wantFix) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s: the error is %v, want the fix %q and no password", url, err, wantFix)
		}
	}
}
