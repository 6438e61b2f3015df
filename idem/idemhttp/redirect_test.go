package idemhttp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgidem/pgidem/idem/idemhttp"
)

func TestClientFollowsAMuxsRedirectWithItsKey(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("POST /orders/", numbered())
	server := listen(t, protect(t, newClient(t), idemhttp.Config{}, mux.ServeHTTP))
	for range 2 {
		r := callerRequest(t.Context(), t, server.URL+"/orders", strings.NewReader("tea"))
		r.Header.Set("Idempotency-Key", "k")
		resp, err := server.Client().Do(r)
		if body := callerRead(t, resp, err); body != "1tea" {
			t.Errorf("got %s %s", resp.Status, body)
		}
	}
}
