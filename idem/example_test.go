package idem_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
)

// shop stands for the application in the examples of this file.
var shop struct {
	pool   *pgxpool.Pool
	client *idem.Client
	charge func(ctx context.Context, idempotencyKey string, cents int) (chargeID string, err error)
	wire   func(ctx context.Context, cents int) (reference string, err error)
}

func ExampleDo() {
	ctx, client := context.Background(), shop.client
	account, key, cents := "acct_42", "charge-7", 2000

	request := idem.Request{Scope: "charge/" + account, Key: key, Input: cents}
	result, err := idem.Do(ctx, client, request, func(ctx context.Context) (string, error) {
		return shop.charge(ctx, idem.DownstreamKey(ctx, "charge"), cents)
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Value, result.Replayed)
}

func ExampleDoTx() {
	ctx, client, pool := context.Background(), shop.client, shop.pool
	account, key, cents := "acct_42", "top-up-7", 2000

	request := idem.Request{Scope: "top-up/" + account, Key: key, Input: cents}
	result, err := idem.DoTx(ctx, client, pool, request, func(ctx context.Context, tx pgx.Tx) (balance int, err error) {
		err = tx.QueryRow(ctx, "UPDATE wallets SET cents = cents + $1 WHERE account = $2 RETURNING cents", cents, account).Scan(&balance)
		return balance, err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Value, result.Replayed)
}

// A consumer applies a batch of messages in its own transaction, and skips those that it has seen.
func ExampleDoTx_batch() {
	ctx, client, pool := context.Background(), shop.client, shop.pool
	messages := []struct{ ID, Body string }{{"m1", "paid"}, {"m2", "shipped"}, {"m1", "paid"}}

	err := pgx.BeginFunc(ctx, pool, func(batch pgx.Tx) error {
		for _, message := range messages {
			request := idem.Request{Scope: "orders-topic", Key: message.ID}
			_, err := idem.DoTx(ctx, client, batch, request, func(ctx context.Context, tx pgx.Tx) (struct{}, error) {
				_, err := tx.Exec(ctx, "INSERT INTO order_events (body) VALUES ($1)", message.Body)
				return struct{}{}, err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleStep() {
	ctx, client := context.Background(), shop.client
	request, sku, cents := idem.Request{Scope: "checkout/acct_42", Key: "order-7", Input: "mug"}, "mug", 2000

	result, err := idem.Do(ctx, client, request, func(ctx context.Context) (string, error) {
		reservation, err := idem.StepTx(ctx, "reserve", func(ctx context.Context, tx pgx.Tx) (id int64, err error) {
			err = tx.QueryRow(ctx, "INSERT INTO reservations (sku) VALUES ($1) RETURNING id", sku).Scan(&id)
			return id, err
		})
		if err != nil {
			return "", err
		}
		chargeID, err := idem.Step(ctx, "charge", func(ctx context.Context) (string, error) {
			return shop.charge(ctx, idem.DownstreamKey(ctx, "charge"), cents)
		})
		if err != nil {
			return "", err
		}
		return chargeID, idem.WithTx(ctx, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO orders (reservation, charge) VALUES ($1, $2)", reservation, chargeID)
			return err
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Value)
}

// The bank takes no key, so a transfer is tried again only if it cannot have reached the bank.
func ExampleNotRun() {
	ctx, client := context.Background(), shop.client
	account, key, cents := "acct_42", "payout-7", 2000

	request := idem.Request{Scope: "payout/" + account, Key: key, Input: cents, AtMostOnce: true}
	result, err := idem.Do(ctx, client, request, func(ctx context.Context) (string, error) {
		reference, err := shop.wire(ctx, cents)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return "", idem.NotRun(err)
		}
		return reference, err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Value)
}
