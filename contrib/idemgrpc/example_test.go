package idemgrpc_test

import (
	"context"
	"log"

	"google.golang.org/grpc"

	"github.com/pgidem/pgidem/contrib/idemgrpc"
	"github.com/pgidem/pgidem/idem"
)

func ExampleNew() {
	var (
		client       *idem.Client                          // from idem.New
		authenticate grpc.UnaryServerInterceptor           // puts the account in the context
		accountOf    func(context.Context) (string, error) // takes it out
	)

	idempotent, err := idemgrpc.New(client, idemgrpc.Config{Scope: accountOf})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(authenticate, idempotent))
	defer server.Stop()
}
