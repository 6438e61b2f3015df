package idemtest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/pgidem/pgidem/idem/idemtest"
)

func ExampleCheck() {
	var orders atomic.Int64
	unprotected := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "order ", orders.Add(1))
	})
	sample := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"cents":2000}`))
	fmt.Println(idemtest.Check(unprotected, sample, idemtest.Options{Effects: func() int { return int(orders.Load()) }}))
	// Output:
	// idemtest: POST /orders is not idempotent:
	// - retry: the work was done again
	// - changed body: the work was done again under the same key
	// - race: the work was done 8 times
	// - hang-up: the work was done 2 times
}
