package provider_test

import (
	"testing"

	"github.com/pgidem/pgidem/examples/internal/provider"
)

func TestChargesOnceForEachKey(t *testing.T) {
	t.Parallel()
	server := provider.Start()
	defer server.Close()
	client := provider.Client{URL: server.URL()}

	for _, try := range []struct {
		key    string
		cents  int64
		wantID string // empty if refused
	}{
		{"a", 2000, "ch_1"},
		{"a", 2000, "ch_1"},
		{"a", 20000, ""},
		{"b", 0, ""},
		{"", 2000, "ch_2"},
		{"", 2000, "ch_3"},
	} {
		charge, err := client.Charge(t.Context(), try.key, "ada", try.cents)
		if charge.ID != try.wantID || (err != nil) != (try.wantID == "") {
			t.Errorf("%+v: got %+v, %v", try, charge, err)
		}
	}
	if charges := server.Charges("ada"); len(charges) != 3 {
		t.Errorf("got %v, want three charges", charges)
	}
}
