// Package provider is a stand-in payment provider for the examples. Like a real one, it makes one
// charge for each Idempotency-Key, and one for every request that has none.
package provider

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

// CreditLimit is the largest charge, in cents, that is not declined.
const CreditLimit = 500_00

// A Charge is money taken from a customer.
type Charge struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

// A Server is the provider, listening on loopback.
type Server struct {
	http *httptest.Server

	mu          sync.Mutex // guards the fields below
	charges     []Charge
	byKey       map[string]Charge
	beforeReply func()
}

// Start starts a provider that has made no charges.
func Start() *Server {
	s := &Server{byKey: map[string]Charge{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /charges", s.create)
	mux.HandleFunc("GET /charges", s.list)
	s.http = httptest.NewServer(mux)
	return s
}

// URL is what a [Client] needs. GET /charges?customer=NAME lists a customer's charges.
func (s *Server) URL() string { return s.http.URL }

// Close stops the server once its requests have ended.
func (s *Server) Close() { s.http.Close() }

// Charges returns the customer's charges, oldest first.
func (s *Server) Charges(customer string) []Charge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(append([]Charge{}, s.charges...), func(c Charge) bool { return c.Customer != customer })
}

// BeforeNextReply runs fn once, when the next request has been decided and not yet answered.
// That is the worst moment for anything to go wrong.
func (s *Server) BeforeNextReply(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beforeReply = fn
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	var asked Charge
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.Customer == "" || asked.Cents <= 0 {
		http.Error(w, "a charge needs a customer and a positive number of cents", http.StatusBadRequest)
		return
	}
	charge, beforeReply := s.charge(r.Header.Get("Idempotency-Key"), asked)
	if charge.Customer != asked.Customer || charge.Cents != asked.Cents {
		http.Error(w, "this key was used for another charge", http.StatusUnprocessableEntity)
		return
	}
	if beforeReply != nil {
		beforeReply()
	}
	if charge.Cents > CreditLimit {
		http.Error(w, "the card was declined", http.StatusPaymentRequired)
		return
	}
	reply(w, charge)
}

func (s *Server) charge(key string, asked Charge) (charge Charge, beforeReply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	charge, known := s.byKey[key]
	if !known {
		charge = Charge{ID: fmt.Sprintf("ch_%d", len(s.charges)+1), Customer: asked.Customer, Cents: asked.Cents}
		if charge.Cents <= CreditLimit {
			s.charges = append(s.charges, charge)
		}
		if key != "" {
			s.byKey[key] = charge
		}
	}
	beforeReply, s.beforeReply = s.beforeReply, nil
	return charge, beforeReply
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	reply(w, s.Charges(r.URL.Query().Get("customer")))
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the caller may be gone, and the charge stands
}
