// Package db is the output of sqlc for the queries in sql/. It is no part of pgidem's API and may
// change in any release: import package idem instead.
package db
