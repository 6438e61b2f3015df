package idemhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/typed"
	"github.com/pgidem/pgidem/internal/worktx"
)

// anyBody is every event's fingerprint, since senders change a payload between deliveries.
var anyBody = fingerprint.Bytes(nil)

// A refusal is an error whose text is safe to send, and shows up in the sender's delivery log.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(status int, format string, args ...any) error {
	return &refusal{status: status, reason: fmt.Sprintf(format, args...)}
}

type handler struct {
	engine *engine.Engine
	db     store.DB
	cfg    Config
	fn     func(context.Context, worktx.Handle, Event) error
	log    *slog.Logger
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	event, err := h.receive(w, r)
	if handshake, ok := errors.AsType[*Handshake](err); ok {
		handshake.send(w)
		return
	}
	if err != nil {
		h.log.WarnContext(r.Context(), "pgidem: refused a webhook delivery", "error", err)
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			refused = &refusal{status: http.StatusUnauthorized, reason: "the delivery could not be verified"}
		}
		if refused.status == http.StatusUnauthorized { // RFC 9110 requires a challenge
			w.Header().Set("WWW-Authenticate", `Signature realm="webhook"`)
		}
		http.Error(w, refused.reason, refused.status)
		return
	}

	outcome, err := h.apply(r.Context(), event)
	log := h.log.With("event", event.ID, "type", event.Type)
	if err != nil {
		status, reason := describeFailure(err)
		if status != http.StatusConflict {
			log.ErrorContext(r.Context(), "pgidem: a webhook event failed", "error", err)
		}
		if status != http.StatusInternalServerError {
			w.Header().Set("Retry-After", "5")
		}
		http.Error(w, reason, status)
		return
	}

	if outcome.Replayed {
		w.Header().Set("Idempotent-Replayed", "true")
	}
	_, final, _ := result.Parse(outcome.Value) // whatever else is saved, the event is finished
	if final == nil {
		_, _ = fmt.Fprintln(w, "applied")
		return
	}
	if !outcome.Replayed {
		log.WarnContext(r.Context(), "pgidem: gave up on a webhook event", "error", final)
	}
	_, _ = fmt.Fprintln(w, "discarded")
}

// receive reads and verifies a delivery. It does not touch the database.
func (h *handler) receive(w http.ResponseWriter, r *http.Request) (Event, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, h.cfg.MaxRequestBytes))
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Event{}, refuse(http.StatusRequestEntityTooLarge, "the body is larger than the receiver's limit of %d bytes", tooLarge.Limit)
	} else if err != nil {
		return Event{}, fmt.Errorf("%w: %w", refuse(http.StatusBadRequest, "the body could not be read"), err)
	}
	if len(body) == 0 && r.ContentLength > 0 {
		return Event{}, refuse(http.StatusInternalServerError, "the body was read before it reached idemhook: remove the middleware that parses it from this route")
	}

	event, err := h.cfg.Verify(r, body)
	if err != nil {
		return Event{}, err
	}
	if err := engine.CheckName("the event's ID", event.ID); err != nil {
		return Event{}, refuse(http.StatusBadRequest, "%v", err)
	}
	if event.Body == nil {
		event.Body = body
	}
	if event.Header == nil {
		event.Header = r.Header
	}
	return event, nil
}

func (h *handler) apply(delivery context.Context, event Event) (engine.Result, error) {
	// Some senders hang up after three seconds, and slower work would never commit. So hanging up
	// ends only the wait for a connection and the claim.
	ctx, cancel := context.WithCancel(context.WithoutCancel(delivery))
	defer cancel()
	if deadline, ok := delivery.Deadline(); ok {
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	ignoreHangUp := context.AfterFunc(delivery, cancel)
	defer ignoreHangUp()

	request := engine.Request{
		Namespace: engine.Webhook, Scope: h.cfg.Name, Key: event.ID, Operation: h.cfg.Name,
		Fingerprint: anyBody, Retention: h.cfg.Retention,
	}
	if engine.CheckName("the type", event.Type) == nil { // a label is no reason to refuse an event
		request.Labels = map[string]string{"type": event.Type}
	}
	return h.engine.RunTx(ctx, h.db, request, func(ctx context.Context, tx worktx.Handle) engine.Ending {
		ignoreHangUp()
		return typed.WithoutValue(h.fn(ctx, tx, event))
	})
}

// describeFailure never quotes err, which is the application's business and not the sender's.
func describeFailure(err error) (status int, reason string) {
	switch {
	case errors.Is(err, idem.ErrInProgress):
		return http.StatusConflict, "another delivery of this event is being applied: deliver it again"
	case errors.Is(err, idem.ErrUnavailable):
		return http.StatusServiceUnavailable, "the database is unavailable: deliver the event again"
	default:
		return http.StatusInternalServerError, "the event failed: deliver it again"
	}
}

func (h *Handshake) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	for name, values := range h.Header {
		w.Header()[http.CanonicalHeaderKey(name)] = values
	}
	_, _ = w.Write(h.Body)
}
