package idemmcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemagent"
)

const questionID = "confirm"

// A call is one tools/call request, authenticated and decoded.
type call[In, Out any] struct {
	*Tool[In, Out]
	req     *mcp.CallToolRequest
	in      In
	subject subject
	named   Intent // by the host; zero if it named none
}

func (t *Tool[In, Out]) handle(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	scope, err := t.cfg.Scope(ctx, req)
	if err == nil && scope == "" {
		err = errors.New("idemmcp: Config.Scope returned an empty scope")
	}
	if err != nil {
		return failure(err, adviceNoCaller), nil
	}
	named, err := intentIn(req.Params.Meta)
	if err != nil {
		return nil, badIntent(err)
	}
	in, arguments, err := t.arguments.decode(req.Params.Arguments)
	if err != nil {
		return failure(err, fmt.Sprintf(adviceBadArguments, err)), nil
	}
	c := call[In, Out]{Tool: t, req: req, in: in, named: named, subject: subject{scope, t.name, arguments}}

	ctx, cancel := outlastClient(context.WithValue(ctx, requestKey{}, req))
	defer cancel()
	switch {
	case req.Params.RequestState != "":
		return c.answered(ctx), nil
	case named.ID == "":
		return c.ask(rand.Text()), nil
	case named.Arguments != "" && t.cfg.TrustHost:
		return c.confirmedByHost(ctx)
	}
	result, err := t.intents.Call(ctx, c.intent(named.ID), in)
	if errors.Is(err, idemagent.ErrNotConfirmed) && result.Attempt == 0 {
		return c.askUnlessRevoked(ctx, named.ID), nil
	}
	return c.reply(result, err, idemagent.Explain), nil
}

// badIntent is a protocol error, because it is the host's mistake and no model can mend it.
func badIntent(err error) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("invalid _meta[%q]: %v", metaIntent, err)}
}

// outlastClient keeps ctx's values and deadline. Work whose caller gave up goes on, so that the
// re-issued call finds a result instead of half a charge.
func outlastClient(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return context.WithCancel(context.WithoutCancel(ctx))
}

func (c call[In, Out]) intent(id string) idemagent.Intent {
	return idemagent.Intent{Scope: c.subject.scope, ID: id}
}

// askUnlessRevoked spares the user a question to which a yes would be refused.
func (c call[In, Out]) askUnlessRevoked(ctx context.Context, intentID string) *mcp.CallToolResult {
	revoked, err := c.intents.Revoked(ctx, c.intent(intentID))
	switch {
	case err != nil:
		return failure(err, idemagent.Explain(err))
	case revoked:
		return failure(idemagent.ErrNotConfirmed, idemagent.Explain(idemagent.ErrNotConfirmed))
	default:
		return c.ask(intentID)
	}
}

// ask returns the question for the user. It stores nothing.
func (c call[In, Out]) ask(intentID string) *mcp.CallToolResult {
	if c.cfg.Ask == nil {
		return failure(idemagent.ErrNotConfirmed, idemagent.Explain(idemagent.ErrNotConfirmed))
	}
	if !showsForms(c.req.ClientCapabilities()) {
		return failure(idemagent.ErrNotConfirmed, adviceCannotAsk)
	}
	return &mcp.CallToolResult{
		InputRequests: mcp.InputRequestMap{questionID: &mcp.ElicitParams{
			Mode: "form", Message: c.cfg.Ask(c.in), RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`),
		}},
		RequestState: c.states.seal(question{intentID: intentID, askedAt: time.Now()}, c.subject),
	}
}

// showsForms knows that a client which names no mode of elicitation means forms.
func showsForms(client *mcp.ClientCapabilities) bool {
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

// answered handles a call that brings a question's state back.
func (c call[In, Out]) answered(ctx context.Context) *mcp.CallToolResult {
	q, err := c.states.open(c.req.Params.RequestState, c.subject)
	if err != nil {
		return failure(err, adviceBadState)
	}
	answer, _ := c.req.Params.InputResponses[questionID].(*mcp.ElicitResult)
	switch {
	case answer != nil && answer.Action == "accept":
		result, err := c.confirmAndCall(ctx, q.intentID, c.in, q.askedAt)
		if q.intentID != c.named.ID {
			return c.reply(result, err, explainUnnamed)
		}
		return c.reply(result, err, idemagent.Explain)
	case answer != nil && answer.Action == "decline":
		return declined(c.Revoke(ctx, c.intent(q.intentID)))
	default:
		return failure(idemagent.ErrNotConfirmed, adviceUnanswered)
	}
}

func (c call[In, Out]) confirmedByHost(ctx context.Context) (*mcp.CallToolResult, error) {
	if c.named.Tool != c.name {
		return failure(idem.ErrMismatch, idemagent.Explain(idem.ErrMismatch)), nil
	}
	confirmed, _, err := c.arguments.decode([]byte(c.named.Arguments))
	if err != nil {
		return nil, badIntent(fmt.Errorf("its arguments: %w", err))
	}
	result, err := c.confirmAndCall(ctx, c.named.ID, confirmed, c.named.ConfirmedAt)
	return c.reply(result, err, idemagent.Explain), nil
}

// confirmAndCall records a confirmation only while it is fresh. A stale one can still fetch its
// result, but cannot start over once that has been forgotten.
func (c call[In, Out]) confirmAndCall(ctx context.Context, id string, confirmed In, at time.Time) (idem.Result[Out], error) {
	if time.Since(at).Abs() < c.freshFor {
		if err := c.Confirm(ctx, c.intent(id), confirmed); err != nil {
			return idem.Result[Out]{}, err
		}
	}
	return c.intents.Call(ctx, c.intent(id), c.in)
}
