package conformance_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/gorilla/handlers"
	"github.com/gorilla/mux"

	"github.com/pgidem/pgidem/idem"
)

// These are the snippets of docs/frameworks.md for the routers that need no adapter.

var (
	authenticate, idempotent func(http.Handler) http.Handler
	charge                   http.HandlerFunc
)

func Example_chi() {
	router := chi.NewRouter()
	router.Use(middleware.RequestID, middleware.Recoverer, middleware.Compress(5), middleware.Timeout(time.Minute))
	router.Use(authenticate, idempotent)
	router.Post("/charges", charge)
	log.Fatal(http.ListenAndServe("localhost:8080", router))
}

func Example_gorilla() {
	router := mux.NewRouter()
	router.Use(handlers.RecoveryHandler(), handlers.CompressHandler, authenticate, idempotent)
	router.Handle("/charges", charge).Methods(http.MethodPost)
	log.Fatal(http.ListenAndServe("localhost:8080", router))
}

func Example_huma() {
	type receipt struct{ Body string }

	router := chi.NewRouter()
	router.Use(middleware.Recoverer, authenticate, idempotent)
	api := humachi.New(router, huma.DefaultConfig("Charges", "1"))
	huma.Post(api, "/charges", func(ctx context.Context, _ *struct{}) (*receipt, error) {
		return &receipt{Body: "charged under " + idem.DownstreamKey(ctx, "charge")}, nil
	})
	log.Fatal(http.ListenAndServe("localhost:8080", router))
}
