package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrDeclined means that nothing was charged, and that a retry would be declined too.
var ErrDeclined = errors.New("the card was declined")

// A Client plays the part of the provider's SDK.
type Client struct {
	URL string // see [Server.URL]
}

// Charge takes cents from the customer. A repeated key returns its first charge and takes nothing.
// An empty key always charges.
func (c Client) Charge(ctx context.Context, key, customer string, cents int64) (Charge, error) {
	body, err := json.Marshal(Charge{Customer: customer, Cents: cents})
	if err != nil {
		return Charge{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/charges", bytes.NewReader(body))
	if err != nil {
		return Charge{}, err
	}
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Charge{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusPaymentRequired {
		return Charge{}, ErrDeclined
	}
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return Charge{}, fmt.Errorf("the provider refused the charge: %s", bytes.TrimSpace(reason))
	}
	var charge Charge
	err = json.NewDecoder(response.Body).Decode(&charge)
	return charge, err
}
