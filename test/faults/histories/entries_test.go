package histories

import (
	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/test/faults/histories/checker"
)

// An entry is a way into pgidem, whose round trips the search strikes one by one.
type entry struct {
	name string
	// call is the application's. Every retry makes it.
	call action
	// before brings the key into the state that the subject finds.
	before []move
	// subject is what the fault strikes, if that is not call.
	subject action
	// abandoned has the caller leave as soon as its claim is made, so that the claim is undone.
	abandoned bool
	// operation is set if a completer can finish the work.
	operation operation
	// webhook is set if call is a delivery.
	webhook bool
	// isolation is that of the subject's transactions, if it is not the default.
	isolation pgx.TxIsoLevel
	// interludes replace the usual ones.
	interludes []interlude
}

func (e *entry) interludesOrUsual() []interlude {
	if e.interludes != nil {
		return e.interludes
	}
	return interludes
}

// holding strikes an attempt of an operation that waits, while messages come.
func holding(name string, o operation, isolation pgx.TxIsoLevel, before []move) *entry {
	return &entry{name: name, call: o.do, operation: o, isolation: isolation, before: before, interludes: aroundAHolder}
}

// sending strikes the sender of a message to an operation that waits.
func sending(name string, send action, before []move) *entry {
	return &entry{name: name, call: approval.do, operation: approval, subject: send, before: before, interludes: aroundASender}
}

func (e *entry) subjectOrCall() action {
	if e.subject != nil {
		return e.subject
	}
	return e.call
}

var (
	payment  = do(charge(outsideSteps))
	order    = do(charge(outsideSteps), withTx)
	checkout = do(stepTx("reserve"), step("charge", charge))
	payout   = atMostOnce(transfer(outsideSteps))
	declined = do(withOnUndoTx("reserve"), withOnUndo("charge", chargeStep), shipOrDecline)
	delivery = operation{step("charge", charge), withTx}

	reserveAndUndo = stepTx("reserve", undoTx)
	chargeAndUndo  = step("charge", charge, undo(checker.UndoOf+"charge", charge))
	reversed       = do(reserveAndUndo, chargeAndUndo, shipOrDecline)
	approval       = operation{reserveAndUndo, chargeAndUndo, awaitApproval, step("ship", charge, irreversible), withTx}
	// A cancel can stop this one until its result commits.
	reversible = operation{reserveAndUndo, awaitApproval, chargeAndUndo, withTx}

	failed  = []move{failedRetry}
	crashed = []move{crashedRetry, leasePasses}
	done    = []move{retry}
	expired = []move{retry, retentionPasses}

	stored    = []move{func(h *history) { h.act("a Start", succeeds, sendsIn(inJoinTx(pgx.ReadCommitted), aStart)) }}
	awaiting  = []move{retry}
	signalled = []move{retry, signal}
	overdue   = []move{retry, timeIsUp}
	cancelled = []move{retry, cancel}
)

var entries = []*entry{
	{name: "Do", call: payment},
	{name: "Do of an expired key", call: payment, before: expired},
	{name: "DoTx", call: doTx},
	{name: "DoTx of an expired key", call: doTx, before: expired},
	{name: "WithTx", call: order},
	{name: "steps", call: checkout},
	{name: "AtMostOnce", call: payout},
	{name: "AtMostOnce of an expired key", call: payout, before: expired},
	{name: "AtMostOnce with a step", call: atMostOnce(step("transfer", transfer))},
	{name: "AtMostOnce after a refusal", call: payout, before: failed},
	{name: "takeover", call: order, before: crashed},
	{name: "takeover of steps", call: checkout, before: crashed},
	{name: "undoing a claim", call: payout, abandoned: true},
	{name: "undoing a takeover", call: payout, before: failed, abandoned: true},
	{name: "DoBatchTx", call: doBatch},
	{name: "DoBatchTx of an expired key", call: doBatch, before: expired},
	{name: "StepOnce", call: do(stepOnce("transfer"))},
	{name: "StepOnce without Find", call: do(stepOnceWithoutFind("transfer"))},
	{name: "takeover of a StepOnce", call: do(stepOnce("transfer")), before: crashed},
	{name: "undos", call: declined},
	{name: "undo of a StepOnce", call: do(withOnUndo("transfer", stepOnce), shipOrDecline)},
	{name: "takeover of undos", call: declined, before: []move{crashedUndo, leasePasses}},
	{name: "an operation's Do", call: delivery.do, operation: delivery},
	{name: "Start", call: delivery.do, operation: delivery, subject: delivery.start},
	{name: "undoing an operation's claim", call: delivery.do, operation: delivery, abandoned: true},
	{name: "a tool's operation", call: delivery.callAsTool, operation: delivery},
	{name: "the completer", call: delivery.do, operation: delivery, before: crashed, subject: (*process).complete},
	{name: "Prune", call: order, before: expired, subject: (*process).prune},
	{name: "Resolve with a result", call: payout, before: crashed, subject: (*process).resolve},
	{name: "Resolve with a step", call: checkout, before: crashed, subject: (*process).resolve},
	{name: "Resolve by reopening", call: payout, before: failed, subject: (*process).resolve},
	{name: "Retry", call: delivery.do, operation: delivery, before: failed, subject: (*process).retryNow},
	{name: "Abort", call: declined, before: crashed, subject: (*process).abort},
	{name: "Delete", call: doTx, before: done, subject: (*process).delete},
	{name: "Delete of half-done work", call: checkout, before: crashed, subject: (*process).delete},

	{name: "Undo and UndoTx", call: reversed},
	{name: "Undo of a StepOnce", call: do(stepOnceWith("transfer", undo("refund", stepOnce)), shipOrDecline)},
	{name: "takeover of an Undo", call: reversed, before: []move{crashedUndo, leasePasses}},
	{name: "Abort before an Undo", call: reversed, before: crashed, subject: (*process).abort},

	holding("Await", approval, "", nil),
	holding("Await after its signal", approval, "", signalled),
	holding("Await after its signal at repeatable read", reversible, pgx.RepeatableRead, signalled),
	holding("Await after its signal at serializable", reversible, pgx.Serializable, signalled),
	holding("Await after its timeout", approval, "", overdue),
	holding("Await after a cancel", approval, "", cancelled),
	{name: "the completer of a stored key", call: reversible.do, operation: reversible, before: stored, subject: (*process).complete, interludes: aroundAHolder},

	sending("Signal", sends(aSignal), awaiting),
	sending("Signal that is early", sends(aSignal), crashed),
	sending("Signal at the timeout", sends(aSignal), overdue),
	sending("Signal in a transaction", sendsIn(inJoinTx(pgx.ReadCommitted), aSignal), awaiting),
	sending("Signal at repeatable read", sendsIn(inJoinTx(pgx.RepeatableRead), aSignal), crashed),
	sending("Cancel", sends(aCancel), awaiting),
	sending("Cancel after a crash", sends(aCancel), crashed),
	sending("Cancel in a transaction", sendsIn(inJoinTx(pgx.ReadCommitted), aCancel), signalled),
	sending("Cancel at repeatable read", sendsIn(inJoinTx(pgx.RepeatableRead), aCancel), signalled),
	sending("Cancel at serializable", sendsIn(inJoinTx(pgx.Serializable), aCancel), crashed),
	{name: "Start in a transaction", call: delivery.do, operation: delivery, subject: sendsIn(inJoinTx(pgx.ReadCommitted), aStart)},

	{name: "idemsql's JoinTx", call: do(charge(outsideSteps), sqlJoinTx)},
	{name: "idemsql's StepTx and UndoTx", call: do(sqlStepTx("reserve"), shipOrDecline)},
	{name: "idemsql's Webhook", call: sqlWebhook, webhook: true},
	{name: "idemsql's Webhook that starts", call: delivery.do, operation: delivery, subject: sendsIn(inWebhook, aStart)},
	sending("idemsql's Webhook that signals", sendsIn(inWebhook, aSignal), awaiting),
	sending("idemsql's Webhook that cancels", sendsIn(inWebhook, aCancel), signalled),
	holding("idemsql's steps around an Await", operation{sqlStepTx("reserve"), awaitApproval, sqlJoinTx}, "", signalled),
}
