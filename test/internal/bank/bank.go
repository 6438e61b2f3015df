// Package bank is the payment provider of the fault tests. It keeps a log of the money it took.
package bank

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"
)

// ErrVoided is the answer to a payment that began before its order was voided. It took no money.
var ErrVoided = errors.New("the order was voided")

// A Charge is an entry of the log.
type Charge struct {
	ID    string
	Order string
	Cents int
}

// A Bank listens on loopback.
type Bank struct {
	*httptest.Server

	mu       sync.Mutex // guards the fields below
	log      []Charge
	calls    int
	byKey    map[string]string // charge IDs
	byOrder  map[string]string
	voidedAt map[string]time.Time
}

// Start starts a Bank. Close it at the end.
func Start() *Bank {
	b := &Bank{byKey: map[string]string{}, byOrder: map[string]string{}, voidedAt: map[string]time.Time{}}
	b.Server = httptest.NewServer(http.HandlerFunc(b.serve))
	return b
}

// Log returns every charge so far.
func (b *Bank) Log() []Charge {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.log)
}

// Calls counts the payments received, repeats included.
func (b *Bank) Calls() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls
}

// FindOrVoid returns the ID of the order's charge. If it has none, the Bank returns "" and from
// then on refuses the payments that are already under way, so the answer stays true.
func (b *Bank) FindOrVoid(order string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byOrder[order] == "" {
		b.voidedAt[order] = time.Now()
	}
	return b.byOrder[order]
}

func (b *Bank) serve(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	order, key := query.Get("order"), query.Get("key")
	cents, _ := strconv.Atoi(query.Get("cents"))
	began, _ := time.Parse(time.RFC3339Nano, query.Get("began"))

	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls++
	if began.Before(b.voidedAt[order]) {
		w.WriteHeader(http.StatusGone)
		return
	}
	id := b.byKey[key]
	if id == "" || key == "" {
		id = fmt.Sprintf("ch_%d", len(b.log)+1)
		b.log = append(b.log, Charge{ID: id, Order: order, Cents: cents})
		b.byKey[key], b.byOrder[order] = id, id
	}
	_, _ = io.WriteString(w, id)
}

// A Payment asks for a charge.
type Payment struct {
	Order string
	Cents int
	Key   string    // payments with one key make one charge; without a key, each makes its own
	Began time.Time // see [Bank.FindOrVoid]
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// Send makes the payment at the Bank with the given URL, and returns the charge's ID.
func (p Payment) Send(ctx context.Context, bankURL string) (string, error) {
	query := url.Values{
		"order": {p.Order}, "cents": {strconv.Itoa(p.Cents)}, "key": {p.Key}, "began": {p.Began.Format(time.RFC3339Nano)},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, bankURL+"?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusGone {
		return "", ErrVoided
	}
	id, err := io.ReadAll(response.Body)
	return string(id), err
}
