package idemconnect_test

import (
	"context"
	"log"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pgidem/pgidem/contrib/idemconnect"
	"github.com/pgidem/pgidem/idem"
)

func ExampleNew() {
	var (
		client            *idem.Client                                          // from idem.New
		authenticate      connect.Interceptor                                   // puts the account in the context
		accountOf         func(context.Context) (string, error)                 // takes it out
		newBillingHandler func(...connect.HandlerOption) (string, http.Handler) // calls the generated constructor
	)

	idempotent, err := idemconnect.New(client, idemconnect.Config{Scope: accountOf})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle(newBillingHandler(connect.WithInterceptors(authenticate, idempotent)))
}
