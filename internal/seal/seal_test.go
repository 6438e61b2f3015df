package seal_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/pgidem/pgidem/internal/seal"
)

var (
	place   = seal.Place{Key: "k", Scope: "do:s"}
	receipt = []byte("a receipt with a name on it")
)

// ring makes a key of each byte.
func ring(t *testing.T, fills ...byte) seal.Keyring {
	t.Helper()
	var secrets [][]byte
	for _, fill := range fills {
		secrets = append(secrets, bytes.Repeat([]byte{fill}, 32))
	}
	keyring, err := seal.NewKeyring(secrets)
	if err != nil {
		t.Fatal(err)
	}
	return keyring
}

func sealed(t *testing.T, keyring seal.Keyring) []byte {
	t.Helper()
	stored, err := keyring.Seal(place, receipt)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestARotatedKeyringOpensEverythingOlder(t *testing.T) {
	for _, writer := range []seal.Keyring{ring(t), ring(t, 1), ring(t, 2, 1)} {
		if got, err := ring(t, 2, 1).Open(place, sealed(t, writer)); err != nil || !bytes.Equal(got, receipt) {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if _, err := ring(t, 1).Open(place, sealed(t, ring(t, 2, 1))); !errors.Is(err, seal.ErrMissingKey) {
		t.Errorf("without the first key: %v", err)
	}
}

func TestASealedResultOpensOnlyWholeAndInItsPlace(t *testing.T) {
	keyring := ring(t, 1)
	stored := sealed(t, keyring)
	if bytes.Contains(stored, receipt) {
		t.Fatal("the result is stored in the clear")
	}
	for _, elsewhere := range []seal.Place{{Key: "j", Scope: "do:s"}, {Key: "k", Scope: "do:t"}, {Key: "k", Scope: "do:s", Step: "charge"}, {Key: "sk", Scope: "do:"}} {
		if _, err := keyring.Open(elsewhere, stored); err == nil {
			t.Errorf("it opened at %+v", elsewhere)
		}
	}
	for i := range stored {
		altered := bytes.Clone(stored)
		altered[i] ^= 0x80
		_, alteredErr := keyring.Open(place, altered)
		_, cutErr := keyring.Open(place, stored[:i])
		if alteredErr == nil || cutErr == nil {
			t.Errorf("at byte %d: altered %v, cut %v", i, alteredErr, cutErr)
		}
	}
}
