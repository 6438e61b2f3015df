package idemsql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemsql"
)

var (
	client *idem.Client // from idem.New
	db     *sql.DB      // on the same database
)

func ExampleDoTx() {
	ctx, request := context.Background(), idem.Request{Scope: "order/acct_42", Key: "order-7", Input: "mug"}

	result, err := idemsql.DoTx(ctx, client, db, request, func(ctx context.Context, tx *sql.Tx) (id int64, err error) {
		err = tx.QueryRowContext(ctx, "INSERT INTO orders (sku) VALUES ($1) RETURNING id", "mug").Scan(&id)
		return id, err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Value, result.Replayed)
}
