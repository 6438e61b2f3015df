// Package leaks fails a test binary whose tests leave goroutines behind.
package leaks

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// patience covers pgx, which takes up to 15 seconds to close a connection that timed out.
const patience = 20 * time.Second

// Main runs the tests of a package that needs no database. The others use testdb.Main.
func Main(m *testing.M, ignored ...goleak.Option) { Exit(m.Run(), ignored...) }

// Exit ends a test binary with the tests' code, or with a failure if they passed and a goroutine
// outlives them.
func Exit(code int, ignored ...goleak.Option) {
	for deadline := time.Now().Add(patience); code == 0; {
		err := goleak.Find(ignored...) // waits for half a second itself
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			fmt.Fprintln(os.Stderr, "the tests passed, but", err)
			code = 1
		}
	}
	os.Exit(code)
}
