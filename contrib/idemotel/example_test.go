package idemotel_test

import (
	"context"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/contrib/idemotel"
	"github.com/pgidem/pgidem/idem"
)

func ExampleHooks() {
	var pool *pgxpool.Pool // the application's

	hooks, err := idemotel.Hooks(idemotel.Config{Operations: []string{"POST /charges"}})
	if err != nil {
		log.Fatal(err)
	}
	client, err := idem.New(pool, idem.Config{Hooks: hooks})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(context.Background())
}
