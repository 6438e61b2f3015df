package idemhttp_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

var client *idem.Client // from idem.New

// accountKey is where your authentication puts the caller.
type accountKey struct{}

func account(r *http.Request) (string, error) {
	id, _ := r.Context().Value(accountKey{}).(string)
	return id, nil
}

func ExampleNew() {
	idempotent, err := idemhttp.New(client, idemhttp.Config{Scope: account})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("POST /charges", idempotent(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := idem.DownstreamKey(r.Context(), "charge") // for the payment provider
		fmt.Fprintln(w, "charged under", key)
	})))
}

// Clients that put the time in every try need a fingerprint that leaves it out.
func ExampleConfig_fingerprint() {
	idempotent, err := idemhttp.New(client, idemhttp.Config{
		Scope: account,
		Fingerprint: func(_ *http.Request, body []byte) ([]byte, error) {
			var members map[string]json.RawMessage
			if err := json.Unmarshal(body, &members); err != nil {
				return nil, err
			}
			delete(members, "sent_at")
			return json.Marshal(members)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/api/", idempotent(http.NewServeMux()))
}

// An API that has its own format for errors can use it for refusals too.
func ExampleConfig_errorHandler() {
	idempotent, err := idemhttp.New(client, idemhttp.Config{
		Scope: account,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, p *idemhttp.Problem) {
			if p.Status >= http.StatusInternalServerError {
				log.Print(p)
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(p.Status)
			_ = json.NewEncoder(w).Encode(map[string]any{"code": p.Code, "message": p.Detail})
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/api/", idempotent(http.NewServeMux()))
}
