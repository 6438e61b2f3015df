package idemhook_test

import (
	"context"
	"crypto/subtle"
	"errors"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhook"
)

var client *idem.Client // from idem.New

func ExampleNew() {
	verify, err := idemhook.Stripe(os.Getenv("STRIPE_WEBHOOK_SECRET"))
	if err != nil {
		log.Fatal(err)
	}
	handler, err := idemhook.New(client, idemhook.Config{Name: "stripe", Verify: verify},
		func(ctx context.Context, tx pgx.Tx, event idemhook.Event) error {
			if event.Type != "invoice.paid" {
				return nil
			}
			_, err := tx.Exec(ctx, "INSERT INTO paid_invoices (event) VALUES ($1)", string(event.Body))
			return err
		})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("POST /webhooks/stripe", handler)
}

// tokenVerifier is for a sender that puts a shared token and an event ID in headers.
func tokenVerifier(token string) idemhook.Verifier {
	return func(r *http.Request, _ []byte) (idemhook.Event, error) {
		sent := r.Header.Get("X-Webhook-Token")
		if sent == "" || subtle.ConstantTimeCompare([]byte(sent), []byte(token)) != 1 {
			return idemhook.Event{}, errors.New("wrong token")
		}
		return idemhook.Event{ID: r.Header.Get("X-Event-Id"), Type: r.Header.Get("X-Event-Type")}, nil
	}
}

func ExampleVerifier() {
	cfg := idemhook.Config{Name: "warehouse", Verify: tokenVerifier(os.Getenv("WAREHOUSE_TOKEN"))}
	handler, err := idemhook.New(client, cfg, func(ctx context.Context, tx pgx.Tx, event idemhook.Event) error {
		_, err := tx.Exec(ctx, "INSERT INTO shipments (event) VALUES ($1)", string(event.Body))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("POST /webhooks/warehouse", handler)
}
