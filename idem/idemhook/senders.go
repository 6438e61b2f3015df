package idemhook

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Stripe verifies Stripe's snapshot and thin events with the endpoint's signing secret
// ("whsec_..."). The event's ID and type are the body's "id" and "type".
//
// Like the other senders' functions it takes several secrets, and accepts a delivery that is signed
// with any of them. White space around a secret is ignored, and an empty one is an error.
func Stripe(secrets ...string) (Verifier, error) {
	keys, err := newKeys("Stripe", secrets, func(secret string) ([]byte, error) {
		if kind, _, _ := strings.Cut(secret, "_"); kind == "sk" || kind == "rk" || kind == "pk" {
			return nil, errors.New("is an API key: use the endpoint's signing secret, which begins with whsec_")
		}
		if secret == "whsec_" { // "whsec_$SECRET" with the variable unset
			return nil, nil
		}
		return verbatim(secret)
	})
	if err != nil {
		return nil, err
	}
	return func(r *http.Request, body []byte) (Event, error) {
		const header = "Stripe-Signature"
		timestamp := cmp.Or(fields(r, header, "t=")...)
		if err := keys.check(header, fields(r, header, "v1="), hex.DecodeString, timestamp+".", body); err != nil {
			return Event{}, err
		}
		var payload struct {
			ID   string `json:"id"`
			Type string `json:"type"`
		}
		if err := cmp.Or(checkFresh(timestamp), parse(body, &payload)); err != nil {
			return Event{}, err
		}
		return newEvent(`the body's "id"`, payload.ID, payload.Type, body)
	}, nil
}

// GitHub verifies the webhooks of repositories, organisations and apps. The event's ID is the
// X-GitHub-Delivery header and its type is X-GitHub-Event, "ping" included. Its body is the JSON
// payload, also where the webhook is set to send forms.
//
// GitHub gives an event the same ID on every hook that it reaches, so two hooks need two values of
// [Config.Name]: under one, the second delivery counts as a duplicate.
//
// GitHub signs neither those headers nor a time, so whoever captures a delivery can send it again
// as a new event.
func GitHub(secrets ...string) (Verifier, error) {
	keys, err := newKeys("GitHub", secrets, verbatim)
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets {
		if secret != strings.TrimSpace(secret) { // people choose this one, so the space may be meant
			keys = append(keys, []byte(secret))
		}
	}
	return func(r *http.Request, body []byte) (Event, error) {
		const header, idHeader = "X-Hub-Signature-256", "X-GitHub-Delivery"
		if err := keys.check(header, fields(r, header, "sha256="), hex.DecodeString, "", body); err != nil {
			return Event{}, err
		}
		// The body says whether it is a form, since Content-Type is not signed.
		if bytes.HasPrefix(body, []byte("payload=")) {
			form, err := url.ParseQuery(string(body))
			if err != nil {
				return Event{}, refuse(http.StatusBadRequest, "the body is not a valid form: %v", err)
			}
			body = []byte(form.Get("payload"))
		}
		return newEvent("the "+idHeader+" header", r.Header.Get(idHeader), r.Header.Get("X-GitHub-Event"), body)
	}, nil
}

// Shopify verifies Shopify's webhooks with the app's client secret. The event's ID is the
// X-Shopify-Webhook-Id header and its type is X-Shopify-Topic. Deliveries of Shopify's Events have
// the same headers without "X-", and name the action in Shopify-Action.
//
// Shopify signs neither its headers nor a time, so whoever captures a delivery can send it again
// as a new event, or as another shop's.
func Shopify(secrets ...string) (Verifier, error) {
	keys, err := newKeys("Shopify", secrets, verbatim)
	if err != nil {
		return nil, err
	}
	return func(r *http.Request, body []byte) (Event, error) {
		family := "X-Shopify-"
		if r.Header.Get("X-Shopify-Hmac-Sha256") == "" && r.Header.Get("Shopify-Hmac-Sha256") != "" {
			family = "Shopify-"
		}
		header, idHeader := family+"Hmac-Sha256", family+"Webhook-Id"
		if err := keys.check(header, fields(r, header, ""), decodeBase64, "", body); err != nil {
			return Event{}, err
		}
		return newEvent("the "+idHeader+" header", r.Header.Get(idHeader), r.Header.Get(family+"Topic"), body)
	}, nil
}

// Slack verifies Slack's Events API with the app's signing secret, and answers its
// url_verification challenge. The event's ID is the body's "event_id", and its type is that of the
// inner event, such as "app_mention". An "app_rate_limited" notice is an event of that type.
//
// Slash commands and interactions have no event ID, and are refused.
func Slack(secrets ...string) (Verifier, error) {
	keys, err := newKeys("Slack", secrets, func(secret string) ([]byte, error) {
		if strings.HasPrefix(secret, "xox") || strings.HasPrefix(secret, "xapp-") {
			return nil, errors.New("is a token: use the app's signing secret")
		}
		return verbatim(secret)
	})
	if err != nil {
		return nil, err
	}
	return func(r *http.Request, body []byte) (Event, error) {
		const header = "X-Slack-Signature"
		timestamp := r.Header.Get("X-Slack-Request-Timestamp")
		err := cmp.Or(keys.check(header, fields(r, header, "v0="), hex.DecodeString, "v0:"+timestamp+":", body), checkFresh(timestamp))
		if err != nil {
			return Event{}, err
		}
		return slackEvent(body)
	}, nil
}

func slackEvent(body []byte) (Event, error) {
	var payload struct {
		Type      string `json:"type"`
		Challenge string `json:"challenge"`
		EventID   string `json:"event_id"`
		TeamID    string `json:"team_id"`
		AppID     string `json:"api_app_id"`
		Minute    int64  `json:"minute_rate_limited"`
		Event     struct {
			Type string `json:"type"`
		} `json:"event"`
	}
	if err := parse(body, &payload); err != nil {
		return Event{}, refuse(http.StatusBadRequest, "%v; this endpoint takes the Events API, and no slash command or interaction", err)
	}
	switch payload.Type {
	case "url_verification":
		return Event{}, &Handshake{Body: []byte(payload.Challenge)}
	case "app_rate_limited": // has no ID, and is sent once a minute for each workspace
		payload.EventID = fmt.Sprintf("%s/%s/%s/%d", payload.Type, payload.AppID, payload.TeamID, payload.Minute)
	}
	return newEvent(`the body's "event_id"`, payload.EventID, cmp.Or(payload.Event.Type, payload.Type), body)
}

// minStandardKey is below what any sender issues, and above a placeholder that happens to be base64.
const minStandardKey = 8

// StandardWebhooks verifies the symmetric ("v1") signatures of the Standard Webhooks
// specification, under its own header names or Svix's. A secret is base64 of at least 8 bytes, with
// or without "whsec_" or "v1,whsec_" before it. The event's ID is the webhook-id header, and its type is the
// body's "type" if it has one. Any body is accepted, unless it is sent as application/json and is not JSON.
//
// A webhook-challenge request is answered with the first secret.
func StandardWebhooks(secrets ...string) (Verifier, error) {
	keys, err := newKeys("StandardWebhooks", secrets, func(secret string) ([]byte, error) {
		key, err := decodeBase64(strings.TrimPrefix(strings.TrimPrefix(secret, "v1,"), "whsec_"))
		if err != nil {
			return nil, errors.New("is not base64, with or without whsec_ before it: if the sender signs with the text itself, encode that as base64")
		}
		if len(key) > 0 && len(key) < minStandardKey {
			return nil, fmt.Errorf("has %d bytes, so anyone could guess it: the specification asks for 24, and v1,whsec_... must not be split at its comma", len(key))
		}
		return key, nil
	})
	if err != nil {
		return nil, err
	}
	// A challenge is unsigned. Its answer is made with a derived key, so it can sign no delivery.
	challengeKey := sign(keys[0], "wev-v1", nil)

	return func(r *http.Request, body []byte) (Event, error) {
		if challenge := r.Header.Get("Webhook-Challenge"); challenge != "" {
			response := "v1," + base64.StdEncoding.EncodeToString(sign(challengeKey, challenge, nil))
			return Event{}, &Handshake{Header: http.Header{"Webhook-Challenge-Response": {response}}}
		}
		family := "webhook-"
		if r.Header.Get("Webhook-Signature") == "" && r.Header.Get("Svix-Signature") != "" {
			family = "svix-"
		}
		header, id, timestamp := family+"signature", r.Header.Get(family+"id"), r.Header.Get(family+"timestamp")
		err := cmp.Or(keys.check(header, fields(r, header, "v1,"), decodeBase64, id+"."+timestamp+".", body), checkFresh(timestamp))
		if err != nil {
			return Event{}, err
		}
		var payload struct {
			Type string `json:"type"`
		}
		// The specification only recommends JSON with a type. But broken JSON would lose its type,
		// and be acknowledged by work that ignores the types that it does not know.
		if err := parse(body, &payload); err != nil && isBrokenJSON(r, body) {
			return Event{}, err
		}
		return newEvent("the "+family+"id header", id, payload.Type, body)
	}, nil
}

func newEvent(idSource, id, eventType string, body []byte) (Event, error) {
	if id == "" {
		return Event{}, refuse(http.StatusBadRequest, "%s is missing, so the event cannot be told from its duplicates", idSource)
	}
	if strings.ContainsRune(id, utf8.RuneError) { // parse turns all broken text into this rune, so two IDs could become one
		return Event{}, refuse(http.StatusBadRequest, "%s is not valid UTF-8", idSource)
	}
	return Event{ID: id, Type: eventType, Body: body}, nil
}

// lenient does not mind broken text in the members that are skipped.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func isBrokenJSON(r *http.Request, body []byte) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType == "application/json" && len(body) > 0 && !jsontext.Value(body).IsValid(lenient)
}

// parse reads a sender's JSON. Unlike encoding/json, it matches the letter case of names.
func parse[T any](body []byte, payload *T) error {
	if err := json.Unmarshal(body, payload, lenient); err != nil {
		return refuse(http.StatusBadRequest, "the body is not the sender's JSON event: %v", err)
	}
	return nil
}

// decodeBase64 takes text with or without its padding.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}
