package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhook"
)

const createTables = `
CREATE TABLE IF NOT EXISTS webhook_wallets (customer text PRIMARY KEY, cents bigint NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS webhook_credits (customer text NOT NULL, cents bigint NOT NULL)`

func newReceiver(client *idem.Client, secret string) (http.Handler, error) {
	verify, err := idemhook.Stripe(secret)
	if err != nil {
		return nil, err
	}
	return idemhook.New(client, idemhook.Config{Name: "stripe", Verify: verify}, creditWallet)
}

// creditWallet has no check for duplicates, and its tables have no constraint against them.
func creditWallet(ctx context.Context, tx pgx.Tx, event idemhook.Event) error {
	if event.Type != "payment_intent.succeeded" {
		return nil
	}
	var payload struct {
		Data struct {
			Object struct {
				Customer string `json:"customer"`
				Amount   int64  `json:"amount"`
			} `json:"object"`
		} `json:"data"`
	}
	if err := json.Unmarshal(event.Body, &payload); err != nil {
		return &idem.FinalError{Code: "unreadable", Message: err.Error()} // no redelivery can mend it
	}
	payment := payload.Data.Object

	if _, err := tx.Exec(ctx, "INSERT INTO webhook_credits VALUES ($1, $2)", payment.Customer, payment.Amount); err != nil {
		return err
	}
	updated, err := tx.Exec(ctx, "UPDATE webhook_wallets SET cents = cents + $2 WHERE customer = $1", payment.Customer, payment.Amount)
	if err == nil && updated.RowsAffected() == 0 {
		return fmt.Errorf("%s has no wallet yet", payment.Customer) // events arrive in any order
	}
	return err
}
