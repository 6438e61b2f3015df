package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/examples/internal/provider"
	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

const createStock = `
	CREATE TABLE IF NOT EXISTS checkout_stock (item text PRIMARY KEY, units bigint NOT NULL);
	INSERT INTO checkout_stock VALUES ('teapot', 100) ON CONFLICT DO NOTHING`

// A purchase holds all that buying needs, because another server may finish it without the request.
type purchase struct {
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

// teapots serves an operation: an order that is finished or undone even if nobody retries it.
func (s shop) teapots(client *idem.Client) (http.Handler, error) {
	buy, err := idem.Register(client, idem.Definition[purchase, provider.Charge]{Name: "buy-teapot", Run: s.buyTeapot})
	if err != nil {
		return nil, err
	}
	return idemhttp.NewOperation(client, buy, idemhttp.OperationConfig[purchase, provider.Charge]{
		Scope:        func(r *http.Request) (string, error) { return customerOf(r), nil },
		RespondAfter: 20 * time.Second,
		Prepare: func(r *http.Request, p *purchase) error {
			if p.Customer = customerOf(r); p.Cents <= 0 {
				return &idemhttp.Problem{Status: http.StatusBadRequest, Code: "amount_invalid", Detail: "Send a positive number of cents."}
			}
			return nil
		},
	})
}

func (s shop) buyTeapot(ctx context.Context, p purchase) (charge provider.Charge, err error) {
	if _, err := idem.StepTx(ctx, "reserve", reserveTeapot); err != nil {
		return charge, err
	}
	// From here on, a FinalError puts the teapot back before it is saved.
	if err := idem.OnUndoTx(ctx, "restock", restockTeapot); err != nil {
		return charge, err
	}
	charge, err = s.pay(ctx, p.Customer, p.Cents)
	if errors.Is(err, provider.ErrDeclined) {
		return charge, &idem.FinalError{Code: "card_declined", Message: "The card was declined."}
	}
	return charge, err
}

func reserveTeapot(ctx context.Context, tx pgx.Tx) (left int64, err error) {
	err = tx.QueryRow(ctx, "UPDATE checkout_stock SET units = units - 1 WHERE item = 'teapot' AND units > 0 RETURNING units").Scan(&left)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, &idem.FinalError{Code: "sold_out", Message: "No teapot is left."}
	}
	return left, err
}

func restockTeapot(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "UPDATE checkout_stock SET units = units + 1 WHERE item = 'teapot'")
	return err
}
