package formats_test

import (
	"testing"

	"github.com/pgidem/pgidem/idem"
)

// apidiff does not look into an alias of an internal type.
func TestFinalErrorKeepsItsFields(t *testing.T) {
	var err error = &idem.FinalError{Code: "card_declined", Message: "No funds"}
	if got := err.Error(); got != "card_declined: No funds" {
		t.Errorf("its text is %q", got)
	}
}
