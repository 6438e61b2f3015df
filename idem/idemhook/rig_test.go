package idemhook_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhook"
	"github.com/pgidem/pgidem/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// The secrets are base64, so that every sender takes them.
const secret, oldSecret, strangersSecret = "Y3VycmVudCBzZWNyZXQuIQ==", "cHJldmlvdXM=", "c3RyYW5nZXI="

// A delivery is what a sender is asked to send. Its zero fields have defaults.
type delivery struct {
	id, secret, body string
	noID             bool
	age              time.Duration
}

// A sender signs as its documentation says.
type sender struct {
	name            string
	verifier        func(secrets ...string) (idemhook.Verifier, error)
	signatureHeader string
	signsTime       bool
	sign            func(secret, id, timestamp, body string) (signature string, others map[string]string)
}

func mac(key, message string) []byte {
	sum := hmac.New(sha256.New, []byte(key))
	sum.Write([]byte(message))
	return sum.Sum(nil)
}

func signStandard(family string) func(secret, id, timestamp, body string) (string, map[string]string) {
	return func(secret, id, timestamp, body string) (string, map[string]string) {
		key, _ := base64.StdEncoding.DecodeString(secret)
		return "v1," + base64.StdEncoding.EncodeToString(mac(string(key), id+"."+timestamp+"."+body)),
			map[string]string{family + "-id": id, family + "-timestamp": timestamp}
	}
}

var (
	stripe = sender{"Stripe", idemhook.Stripe, "Stripe-Signature", true, func(secret, _, timestamp, body string) (string, map[string]string) {
		return fmt.Sprintf("t=%s,v1=%x", timestamp, mac(secret, timestamp+"."+body)), nil
	}}
	github = sender{"GitHub", idemhook.GitHub, "X-Hub-Signature-256", false, func(secret, id, _, body string) (string, map[string]string) {
		return fmt.Sprintf("sha256=%x", mac(secret, body)), map[string]string{"X-GitHub-Delivery": id, "X-GitHub-Event": "paid"}
	}}
	shopify       = sender{"Shopify", idemhook.Shopify, "X-Shopify-Hmac-SHA256", false, signShopify("X-Shopify")}
	shopifyEvents = sender{"ShopifyEvents", idemhook.Shopify, "shopify-hmac-sha256", false, signShopify("shopify")}
	slack         = sender{"Slack", idemhook.Slack, "X-Slack-Signature", true, func(secret, _, timestamp, body string) (string, map[string]string) {
		return fmt.Sprintf("v0=%x", mac(secret, "v0:"+timestamp+":"+body)), map[string]string{"X-Slack-Request-Timestamp": timestamp}
	}}
	standard = sender{"StandardWebhooks", idemhook.StandardWebhooks, "webhook-signature", true, signStandard("webhook")}
	svix     = sender{"Svix", idemhook.StandardWebhooks, "svix-signature", true, signStandard("svix")}

	senders = []sender{stripe, github, shopify, shopifyEvents, slack, standard, svix}
)

func signShopify(family string) func(secret, id, timestamp, body string) (string, map[string]string) {
	return func(secret, id, _, body string) (string, map[string]string) {
		return base64.StdEncoding.EncodeToString(mac(secret, body)), map[string]string{family + "-Webhook-Id": id, family + "-Topic": "paid"}
	}
}

func (s sender) request(d delivery) *http.Request {
	if d.id == "" && !d.noID {
		d.id = "evt_1"
	}
	if d.secret == "" {
		d.secret = secret
	}
	if d.body == "" {
		d.body = fmt.Sprintf(`{"id":%q,"event_id":%[1]q,"type":"paid"}`, d.id)
	}
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(d.body))
	signature, others := s.sign(d.secret, d.id, strconv.FormatInt(time.Now().Add(-d.age).Unix(), 10), d.body)
	r.Header.Set(s.signatureHeader, signature)
	for name, value := range others {
		r.Header.Set(name, value)
	}
	return r
}

type work = func(context.Context, pgx.Tx, idemhook.Event) error

// record is work that writes the event's ID and type to the table events.
func record(ctx context.Context, tx pgx.Tx, event idemhook.Event) error {
	_, err := tx.Exec(ctx, "INSERT INTO events (entry) VALUES ($1)", event.ID+":"+event.Type)
	return err
}

func recordThen(then func(context.Context) error) work {
	return func(ctx context.Context, tx pgx.Tx, event idemhook.Event) error {
		if err := record(ctx, tx, event); err != nil {
			return err
		}
		return then(ctx)
	}
}

type rig struct{ *testkit.Rig }

func newRig(t *testing.T, cfg idem.Config) *rig {
	t.Helper()
	return &rig{testkit.NewRig(t, cfg, "CREATE TABLE events (n serial, entry text)")}
}

// through returns a second instance, which reaches the database at url.
func (r *rig) through(url string) *rig { return &rig{testkit.RigOn(r.T, url, idem.Config{})} }

// deploy returns a handler on an instance of its own, since one client has one function for a name.
func (r *rig) deploy(s sender, fn work) http.Handler { return r.through(r.URL).handler(s, fn) }

func (r *rig) handler(s sender, fn work) http.Handler {
	r.Helper()
	return r.configured(idemhook.Config{Name: s.name, Verify: s.verify(r.T, oldSecret, secret)}, fn)
}

func (s sender) verify(t *testing.T, secrets ...string) idemhook.Verifier {
	t.Helper()
	verify, err := s.verifier(secrets...)
	if err != nil {
		t.Fatal(err)
	}
	return verify
}

func (r *rig) configured(cfg idemhook.Config, fn work) http.Handler {
	r.Helper()
	handler, err := idemhook.New(r.Client, cfg, fn)
	if err != nil {
		r.Fatal(err)
	}
	return handler
}

func serve(handler http.Handler, request *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, request)
	return answer
}

// deliver checks the answer's status, and that its body holds text.
func (r *rig) deliver(handler http.Handler, request *http.Request, status int, text string) *httptest.ResponseRecorder {
	r.Helper()
	answer := serve(handler, request)
	if answer.Code != status || !strings.Contains(answer.Body.String(), text) {
		r.Errorf("got %d %q, want %d with %q, for the headers %v", answer.Code, answer.Body, status, text, request.Header)
	}
	return answer
}

// want checks what was recorded, and how many keys there are.
func (r *rig) want(entries string, keys int) {
	r.Helper()
	gotEntries := testkit.Value[string](r, r.Pool, "SELECT coalesce(string_agg(entry, ' ' ORDER BY n), '') FROM events")
	if gotKeys := r.Count("idem_keys"); gotEntries != entries || gotKeys != keys {
		r.Errorf("got the entries %q and %d keys, want %q and %d", gotEntries, gotKeys, entries, keys)
	}
}
