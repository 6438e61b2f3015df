package idemhook_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhook"
	"github.com/pgidem/pgidem/internal/testkit"
)

// A refusal that needed the database would be a 503 here.
func TestBadDeliveriesAreRefusedBeforeAnyClaim(t *testing.T) {
	r := newRig(t, idem.Config{})
	proxy, url := testkit.ProxyFor(t, r.URL)
	proxy.SetDown(true)
	offline := r.through(url)

	for _, s := range senders {
		handler := offline.configured(idemhook.Config{Name: s.name, Verify: s.verify(t, secret), MaxRequestBytes: 10_000}, record)
		refused := func(d delivery, change func(*http.Request), status int, reason string) {
			t.Helper()
			request := s.request(d)
			if change != nil {
				change(request)
			}
			answer := r.deliver(handler, request, status, reason)
			if challenged := answer.Header().Get("WWW-Authenticate") != ""; challenged != (status == http.StatusUnauthorized) {
				t.Errorf("a %d has the headers %v", status, answer.Header())
			}
		}
		signature := func(change func(string) string) func(*http.Request) {
			return func(r *http.Request) { r.Header.Set(s.signatureHeader, change(r.Header.Get(s.signatureHeader))) }
		}
		body := func(body io.Reader) func(*http.Request) { return func(r *http.Request) { r.Body = io.NopCloser(body) } }

		refused(delivery{}, nil, http.StatusServiceUnavailable, "unavailable")
		refused(delivery{secret: strangersSecret}, nil, http.StatusUnauthorized, "does not match")
		refused(delivery{}, body(strings.NewReader(`{"id":"evt_1","event_id":"evt_1"}`)), http.StatusUnauthorized, "does not match")
		refused(delivery{}, signature(func(whole string) string { return whole[:len(whole)-4] }), http.StatusUnauthorized, "does not match")
		refused(delivery{}, signature(func(whole string) string { return whole + "zz" }), http.StatusUnauthorized, "does not match")
		refused(delivery{}, signature(func(string) string { return "" }), http.StatusUnauthorized, "holds no signature")
		refused(delivery{noID: true}, nil, http.StatusBadRequest, "is missing")
		refused(delivery{id: strings.Repeat("x", 4096)}, nil, http.StatusBadRequest, "limit is 255")
		refused(delivery{id: "a\tb"}, nil, http.StatusBadRequest, "control character")
		refused(delivery{id: "a\x00", body: `{"id":"a\u0000","event_id":"a\u0000"}`}, nil, http.StatusBadRequest, "control character")
		refused(delivery{id: "a\xff", body: "{\"id\":\"a\xff\",\"event_id\":\"a\xff\"}"}, nil, http.StatusBadRequest, "UTF-8")
		refused(delivery{}, body(iotest.ErrReader(io.ErrUnexpectedEOF)), http.StatusBadRequest, "could not be read")
		refused(delivery{}, body(http.NoBody), http.StatusInternalServerError, "remove the middleware")

		const event = `{"id":"a","event_id":"a"}`
		full := event + strings.Repeat(" ", 10_000-len(event))
		refused(delivery{body: full}, nil, http.StatusServiceUnavailable, "unavailable")
		refused(delivery{body: full + " "}, nil, http.StatusRequestEntityTooLarge, "10000 bytes")

		if s.signsTime {
			refused(delivery{age: time.Hour}, nil, http.StatusUnauthorized, "from the receiver's clock")
			refused(delivery{age: -time.Hour}, nil, http.StatusUnauthorized, "from the receiver's clock")
		}
	}
	for _, s := range []sender{stripe, slack} {
		for _, body := range []string{"id=evt_1", `["evt_1"]`, `{"id":1,"event_id":1}`, `{"id":"a","event_id":"a"`} {
			r.deliver(offline.handler(s, record), s.request(delivery{body: body}), http.StatusBadRequest, "not the sender's JSON event")
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestBadSecrets(t *testing.T) {
	t.Parallel()
	refused := func(s sender, reason string, secrets ...string) {
		t.Helper()
		_, err := s.verifier(secrets...)
		wantError(t, err, reason)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the secret: %v", err)
		}
	}
	for _, s := range senders {
		refused(s, "needs the endpoint's signing secret")
		refused(s, "secret 1 is empty", "")
		refused(s, "secret 2 is empty", secret, " \r\n")
	}
	refused(stripe, "is an API key", "sk_test_hunter2")
	refused(stripe, "secret 1 is empty", "whsec_")
	refused(slack, "is a token", "xoxb-hunter2")
	refused(standard, "secret 1 is empty", "whsec_")
	refused(standard, "is not base64", "hunter2!")
	refused(standard, "must not be split at its comma", strings.Split("v1,whsec_"+secret, ",")...)
	refused(standard, "secret 2 has 3 bytes", secret, "TODO")
}

func TestBadConfigs(t *testing.T) {
	r := newRig(t, idem.Config{})
	verify := stripe.verify(t, secret)
	for reason, cfg := range map[string]idemhook.Config{
		"Name is empty":       {Verify: verify},
		"control character":   {Name: "a\x00", Verify: verify},
		"Verify is nil":       {Name: "a"},
		"Retention is 35ns":   {Name: "a", Verify: verify, Retention: 35},
		"MaxRequestBytes is ": {Name: "a", Verify: verify, MaxRequestBytes: -1},
	} {
		_, err := idemhook.New(r.Client, cfg, record)
		wantError(t, err, reason)
	}
	_, err := idemhook.New(nil, idemhook.Config{Name: "a", Verify: verify}, record)
	wantError(t, err, "is nil")
	_, err = idemhook.New(r.Client, idemhook.Config{Name: "a", Verify: verify}, nil)
	wantError(t, err, "is nil")
}

func TestANameHasOneFunction(t *testing.T) {
	r := newRig(t, idem.Config{})
	consumer := func(name string) work {
		return recordThen(func(context.Context) error { t.Log(name); return nil })
	}
	billing, cfg := consumer("billing"), idemhook.Config{Name: "stripe", Verify: stripe.verify(t, secret)}
	r.configured(cfg, billing)
	r.configured(cfg, billing)
	for _, other := range []work{record, consumer("mail")} {
		if _, err := idemhook.New(r.Client, cfg, other); err == nil || !strings.Contains(err.Error(), `Name "stripe" belongs to another function`) {
			t.Errorf("New = %v, want a refusal of the name", err)
		}
	}
}
