package store

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/send"
)

// Server is what the doctor reads of the server and the connection.
type Server = db.DescribeServerRow

// An Object is a table, a view or a function, with what the connected role may do with it.
type Object = db.FindObjectsRow

// Overdue is the number of one operation's keys that nobody picks up.
type Overdue = db.CountOverdueOperationsRow

// Describe returns the server's settings, and the named objects of every schema. It works without pgidem's schema.
func (s *Store) Describe(ctx context.Context, names []string) (server Server, objects []Object, err error) {
	err = s.sender.Once(ctx, fetch(&server, (*db.Queries).DescribeServer), send.Into(&objects, (*db.Queries).FindObjects, names))
	return server, objects, err
}

// CheckWritable returns the named objects as the Store's own connections find them, or else why
// those connections cannot write.
func (s *Store) CheckWritable(ctx context.Context, names []string) (objects []Object, err error) {
	err = s.sender.Alone(ctx, Timeout, send.RequireWritable, send.Into(&objects, (*db.Queries).FindObjects, names))
	if state := conns.SQLState(err); state == pgerrcode.UndefinedFunction || state == pgerrcode.InvalidSchemaName {
		_, objects, err = s.Describe(ctx, names) // Alone's settings call one of pgidem's functions
	}
	return objects, err
}

// Overdue counts, by name, the operations that have been due for so long and that nobody is running.
func (s *Store) Overdue(ctx context.Context, by time.Duration) ([]Overdue, error) {
	return inspect(ctx, s, (*db.Queries).CountOverdueOperations, milliseconds(by))
}
