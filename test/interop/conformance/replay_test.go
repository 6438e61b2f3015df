package conformance

import (
	"bufio"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
	"github.com/pgidem/pgidem/internal/testkit"
)

func TestReplayIsExact(t *testing.T) {
	everywhere(t, func(t *rig) {
		for _, r := range []reply{
			{status: 201, body: `{"id":1}`, header: http.Header{
				"Content-Type": {"application/json"}, "Location": {"/charges/1"}, "Etag": {`"v1"`}, "Link": {"</a>", "</b>"},
			}},
			{status: 204},
			{status: 200},
			{},
			{status: 303, header: http.Header{"Location": {"/done"}}},
			{status: 406, body: "no", header: http.Header{"Content-Type": {"text/csv"}}},
			{status: 200, body: "\x00\xff", header: http.Header{"Content-Type": {"application/octet-stream"}}},
		} {
			s, req := t.serve(app{}, always(r)), charge()
			first := s.send(req).wantFresh(max(r.status, 200)).wantBody(r.body)
			retry := s.send(req).wantReplayOf(first)
			for name, values := range r.header {
				first.wantHeader(name, values...)
			}
			first.header.Del("Date")
			for name, values := range first.header {
				retry.wantHeader(name, values...)
			}
			s.wantRuns(1)
		}
	})
}

func TestLateErrorIsSavedAsTheClientSawIt(t *testing.T) {
	everywhere(t, func(t *rig) {
		s, req := t.serve(app{}, always(reply{status: 402, body: "card declined", asError: true})), charge()
		first := s.send(req).wantFresh(402)
		if strings.Count(first.body, "card declined") != 1 {
			t.Fatalf("got %v, want the error rendered once", first)
		}
		s.send(req).wantReplayOf(first).wantHeader("Content-Type", first.header.Get("Content-Type"))
		s.wantRuns(1)
		s.send(req.with("Idempotency-Key")).wantFresh(402).wantBody(first.body)
		s.send(req.to(http.MethodGet, req.target)).wantFresh(402).wantBody(first.body)
	})
}

func TestCredentialsAndHopByHopHeadersAreNotKept(t *testing.T) {
	everywhere(t, func(t *rig) {
		r := created("{}")
		r.header["Set-Cookie"] = []string{"session=secret", "theme=dark"}
		r.header.Set("Authorization", "Bearer secret")
		r.header.Set("Keep-Alive", "timeout=5")
		s, req := t.serve(app{}, always(r)), charge()
		first := s.send(req).wantFresh(201).wantHeader("Set-Cookie", "session=secret", "theme=dark").wantHeader("Authorization", "Bearer secret")
		s.send(req).wantReplayOf(first).wantHeader("Set-Cookie").wantHeader("Authorization").wantHeader("Keep-Alive")

		var stored []byte
		check(t.T, t.Pool.QueryRow(t.Context(), `SELECT result FROM idem_keys WHERE key = $1`, req.key()).Scan(&stored))
		if strings.Contains(string(stored), "secret") {
			t.Errorf("a credential was stored: %q", stored)
		}
	})
}

func TestResponseLimit(t *testing.T) {
	everywhere(t, func(t *rig) {
		const limit = 70_000
		limited := app{cfg: idemhttp.Config{MaxResponseBytes: limit}}
		fits, req := strings.Repeat("x", limit), charge()
		s := t.serve(limited, always(created(fits)))
		s.send(req).wantFresh(201).wantBody(fits)
		s.send(req).wantReplay(201, fits)

		inPieces := reply{stream: func(emit func(string)) { emit(fits); emit("x") }}
		for _, over := range []reply{created(fits + "x"), inPieces} {
			s, req := t.serve(limited, always(over)), charge()
			s.send(req).wantBody(fits + "x")
			s.sendWhile(req, 409).wantProblem(410, idemhttp.CodeResponseTooLarge)
			s.wantRuns(1)
		}
	})
}

func TestResponseLeavesAfterItIsSaved(t *testing.T) {
	everywhere(t, func(t *rig) {
		s, req := t.serve(app{}, always(created(strings.Repeat("x", 1<<20)))), charge()
		resp, err := s.open(t.Context(), req)
		check(t.T, err)
		defer resp.Body.Close()
		keys, err := t.Client.Lookup(t.Context(), req.key(), idem.LookupOptions{})
		if err != nil || keys[0].State != idem.StateDone {
			t.Errorf("when the header arrived the key was %+v, %v", keys, err)
		}
	})
}

func TestFlushedEventsStreamAndAreSavedWhole(t *testing.T) {
	everywhere(t, func(t *rig) {
		events := []string{"data: 1\n", "data: 2\n", "data: 3\n"}
		seen := make(chan struct{}, len(events))
		s := t.serve(app{}, always(reply{header: http.Header{"Content-Type": {"text/event-stream"}}, stream: func(emit func(string)) {
			for _, event := range events {
				emit(event)
				select {
				case <-seen:
				case <-t.Context().Done():
				}
			}
		}}))
		req := charge()
		resp, err := s.open(t.Context(), req)
		check(t.T, err)
		defer resp.Body.Close()
		body := bufio.NewReader(resp.Body)
		for _, want := range events {
			if got, err := body.ReadString('\n'); got != want {
				t.Fatalf("read %q, %v, want %q", got, err, want)
			}
			s.send(req).wantInProgress()
			seen <- struct{}{}
		}
		if rest, err := io.ReadAll(body); len(rest) > 0 || err != nil {
			t.Fatalf("the stream ended with %q, %v", rest, err)
		}
		s.send(req).wantReplay(200, strings.Join(events, "")).wantHeader("Content-Type", "text/event-stream")
		s.wantRuns(1)
	})
}

func TestCallerThatStopsReadingDoesNotHoldTheKey(t *testing.T) {
	everywhereAlone(t, func(t *rig) {
		// Noise, because it has to fill the sockets' buffers after compression too.
		noise := make([]byte, 8<<20)
		_, _ = rand.Read(noise)
		long := reply{header: http.Header{"Content-Type": {"text/plain"}}, stream: func(emit func(string)) {
			emit("paid")
			emit(string(noise))
		}}
		hasty := testkit.Client(t.T, t.Pool, idem.Config{Lease: 6 * time.Second}) // a shorter one can lapse while all compress
		s, req := t.serve(app{client: hasty, outside: []layer{compression}}, always(long)), charge()
		resp, err := s.open(t.Context(), req.with("Accept-Encoding", "gzip"))
		check(t.T, err)
		defer resp.Body.Close()

		s.sendWhile(req, 409, 503).wantReplay(200, "paid"+string(noise))
		s.wantRuns(1)
		if body, err := io.ReadAll(resp.Body); err == nil && len(body) < len(noise) {
			t.Errorf("the first caller took %d bytes for the whole response", len(body))
		}
	})
}

func TestHangUpDoesNotStopTheHandler(t *testing.T) {
	everywhere(t, func(t *rig) {
		for _, streamed := range []bool{false, true} {
			g, connections := t.newGate(), make(chan context.Context, 1)
			watched := app{watch: func(ctx context.Context) {
				select {
				case connections <- ctx:
				default:
				}
			}}
			rest := strings.Repeat("x", 1<<20) // more than a socket takes without noticing
			s := t.serve(watched, func(ctx context.Context, _ int64) reply {
				finish := func() string {
					g.hold()
					if ctx.Err() != nil {
						return "cancelled"
					}
					return rest
				}
				if streamed {
					return reply{stream: func(emit func(string)) { emit("paid"); emit(finish()) }}
				}
				return reply{status: 200, body: "paid" + finish()}
			})

			req, left := charge(), make(chan answer, 1)
			ctx, hangUp := context.WithCancel(t.Context())
			go func() { left <- s.sendContext(ctx, req) }()
			g.await()
			hangUp()
			receive(t.T, left)
			if len(connections) > 0 {
				receive(t.T, (<-connections).Done())
			}
			g.open()
			s.sendWhile(req, 409).wantReplay(200, "paid"+rest)
			s.wantRuns(1)
		}
	})
}
