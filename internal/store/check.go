package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/db"
)

// Check reports why the Store could not claim, renew and save keys, if anything would stop it.
func (s *Store) Check(ctx context.Context) error {
	var access db.CheckAccessRow
	err := s.commit(ctx, s.single, Timeout, func(ctx context.Context, conn db.DBTX) (err error) {
		access, err = db.New(conn).CheckAccess(ctx)
		return err
	})
	switch {
	case err != nil:
		return err
	case access.ReadOnly:
		return errors.New("the connection is read-only: connect to the primary")
	case access.MissingPrivileges != "":
		return fmt.Errorf("the database role lacks %s: grant that", access.MissingPrivileges)
	}
	_, err = s.Read(ctx, ID{}) // fails if the tables are not the ones that this version reads
	return err
}
