package idemhttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/pgidem/pgidem/idem/idemhttp"
)

func ExampleTransport() {
	answers := make(chan int, 2)
	answers <- http.StatusServiceUnavailable
	answers <- http.StatusCreated
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status := <-answers
		fmt.Println(r.Header.Get("Idempotency-Key"), status)
		w.WriteHeader(status)
	}))
	ctx, apiURL := context.Background(), api.URL

	transport, err := idemhttp.NewTransport(idemhttp.TransportConfig{Hosts: []string{apiURL}})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: transport}

	ctx = idemhttp.WithKey(ctx, "order-1042") // optional: by default each request gets a new UUID
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, apiURL+"/charges", strings.NewReader(`{"cents":2000}`))
	if err != nil {
		log.Fatal(err)
	}
	response, err := client.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	response.Body.Close()
	api.Close()
	// Output:
	// order-1042 503
	// order-1042 201
}
