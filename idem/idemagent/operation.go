package idemagent

import (
	"cmp"
	"errors"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/typed"
)

// NewOperationTool returns a Tool that runs op, so that what was confirmed and called is finished
// although the agent has gone. Until the first call nothing runs, and the intent can be revoked.
//
// input makes the operation's input from the model's arguments, and should take who is acting from
// the intent's scope. The first call's input is stored, and every attempt runs on that.
//
// The key is the intent, as for any tool, so [idem.Operation.Status] does not find it: Call returns
// the result. [Config.AtMostOnce] is refused; use [idem.StepOnce] in the operation.
// The operation may [idem.Await], for [Tool.Signal].
func NewOperationTool[Args, In, Out any](op *idem.Operation[In, Out], cfg Config[Args], input func(Intent, Args) In) (*Tool[Args, Out], error) {
	if op == nil || input == nil {
		return nil, errors.New("pgidem: NewOperationTool needs an operation and a function that makes its input, and one of them is nil")
	}
	if cfg.AtMostOnce {
		return nil, errors.New("pgidem: Config.AtMostOnce would keep an operation from being finished: use idem.StepOnce for the call that must not repeat")
	}
	e, operation := engine.OperationOf(op)
	cfg.Retention = cmp.Or(cfg.Retention, operation.Retention)
	t, err := newTool[Args, Out](e, cfg)
	if err != nil {
		return nil, err
	}
	t.operation = operation
	t.addInput = func(r *engine.Request, i Intent, args Args) (err error) {
		in := input(i, args)
		r.Labels = operation.Labels(in)
		r.Input, err = typed.EncodeInput(in)
		return err
	}
	return t, nil
}
