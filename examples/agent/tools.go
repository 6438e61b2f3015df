package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/examples/internal/provider"
	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemagent"
)

const proCents = 2000

// An upgrade is the tool's arguments. Models reword the note from call to call.
type upgrade struct {
	Plan  string `json:"plan"`
	Cents int64  `json:"cents"`
	Note  string `json:"note"`
}

// A tool answers one of the model's calls. Its error's text goes to the model.
type tool func(ctx context.Context, callID string, in upgrade) (provider.Charge, error)

// keyedByCallID looks safe and is not: every call that the model makes has a new ID.
func keyedByCallID(_ context.Context, client *idem.Client, b *billing) (tool, error) {
	return func(ctx context.Context, callID string, in upgrade) (provider.Charge, error) {
		request := idem.Request{Scope: b.account, Key: callID, Input: in}
		result, err := idem.Do(ctx, client, request, func(ctx context.Context) (provider.Charge, error) {
			return b.charge(ctx, in)
		})
		return result.Value, err
	}, nil
}

// keyedByIntent takes its key from the user's confirmation, and ignores the call's ID.
func keyedByIntent(ctx context.Context, client *idem.Client, b *billing) (tool, error) {
	upgrades, err := idemagent.NewTool(client, idemagent.Config[upgrade]{
		Name:      toolName,
		Confirmed: func(in upgrade) any { return upgrade{Plan: in.Plan, Cents: in.Cents} },
	}, b.charge)
	if err != nil {
		return nil, err
	}

	// The user presses Confirm.
	intent := idemagent.Intent{Scope: b.account, ID: rand.Text()}
	if err := upgrades.Confirm(ctx, intent, upgrade{Plan: "pro", Cents: proCents}); err != nil {
		return nil, err
	}

	return func(ctx context.Context, _ string, in upgrade) (provider.Charge, error) {
		result, err := upgrades.Call(ctx, intent, in)
		if err != nil {
			return provider.Charge{}, errors.New(idemagent.Explain(err))
		}
		return result.Value, nil
	}, nil
}

// billing charges one account. The reply to its first charge comes too late.
type billing struct {
	payments *provider.Server
	account  string
	tried    bool
}

func (b *billing) charge(ctx context.Context, in upgrade) (provider.Charge, error) {
	if !b.tried {
		b.tried = true
		// The time is up just after the provider has charged, however slow this machine is.
		var timeOut context.CancelCauseFunc
		ctx, timeOut = context.WithCancelCause(ctx)
		gaveUp := make(chan struct{})
		defer close(gaveUp)
		b.payments.BeforeNextReply(func() {
			timeOut(context.DeadlineExceeded)
			<-gaveUp
		})
	}
	charge, err := provider.Client{URL: b.payments.URL()}.Charge(ctx, idem.DownstreamKey(ctx, "charge"), b.account, in.Cents)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the payment provider timed out: %w", context.DeadlineExceeded)
	}
	return charge, err
}
