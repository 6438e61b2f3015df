// Package idemsql is [idem.DoTx] for code on database/sql, and so for GORM, sqlx and the like.
//
// It shares its keys with package idem. The [idem.Client] needs a pgx pool for the same database,
// which it uses only to find out what became of a commit whose reply was lost.
package idemsql

import (
	"context"
	"database/sql"
	"errors"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/typed"
)

// DB is where [DoTx] can run.
type DB interface {
	*sql.DB | *sql.Conn | *sql.Tx
}

// DoTx claims the key, runs fn and saves its result in one transaction, by the rules of
// [idem.DoTx]. If db is a transaction, it works under a savepoint and takes effect when the caller
// commits. Otherwise it begins one, which the server ends if it is idle for [idem.Config.MaxRun].
//
// fn must not commit or roll back its transaction. If it commits, DoTx fails and the key ends up
// in doubt.
func DoTx[T any, D DB](ctx context.Context, c *idem.Client, db D, r idem.Request, fn func(context.Context, *sql.Tx) (T, error)) (idem.Result[T], error) {
	if c == nil || db == nil {
		return idem.Result[T]{}, errors.New("pgidem: idemsql.DoTx needs a client and a database, and one of them is nil")
	}
	request, err := typed.NewRequest[T](engine.Do, typed.Request(r), fn)
	if err != nil {
		return idem.Result[T]{}, err
	}
	var call typed.Call[T]
	request.Reader = &call
	result, err := call.Finish(engine.Of(c).RunSQL(ctx, any(db).(store.SQLTarget), request, func(ctx context.Context, tx *sql.Tx) engine.Ending {
		return call.Encode(fn(ctx, tx))
	}))
	return idem.Result[T](result), err
}
