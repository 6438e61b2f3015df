package idem

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

const (
	defaultPageSize = 100
	maxPageSize     = 100_000
)

// ListOptions select keys. A key must match every field that is set.
type ListOptions struct {
	Within
	States    []State           // any of these
	Labels    map[string]string // all of these
	Operation string

	// OlderThan and NewerThan bound the time since the key was created.
	OlderThan, NewerThan time.Duration

	// Endings sets [KeyInfo.Ending]. An encrypted result of more than 1 KiB then costs a query of its own.
	Endings bool

	// Limit is the size of the page, up to 100,000. Default: 100.
	Limit int
	// After is the previous page's [Page.Next].
	After string
}

// A Page is one answer of [Client.List].
type Page struct {
	Keys []KeyInfo `json:"keys"`
	Next string    `json:"next"` // empty on the last page
}

// List returns keys, oldest first. Each page scans the table.
//
// Like all of the operator's calls, it takes a connection from the application's pool, and has
// no deadline but that of ctx.
func (c *Client) List(ctx context.Context, opts ListOptions) (Page, error) {
	search, err := opts.search()
	if err != nil {
		return Page{}, err
	}
	size := search.Limit
	search.Limit++ // to tell whether there is another page
	records, _, err := operator.Find(ctx, engine.Of(c), search)
	if err != nil {
		return Page{}, err
	}
	page := Page{Keys: []KeyInfo{}}
	for _, record := range records[:min(size, len(records))] {
		info := c.newKeyInfo(record)
		if info.Ending, err = c.keyEnding(ctx, record); err != nil {
			return Page{}, err
		}
		page.Keys = append(page.Keys, info)
	}
	if len(records) > size {
		last := records[size-1]
		cursor, err := json.Marshal(store.Cursor{Time: last.CreatedAt.UTC(), ID: last.ID})
		if err != nil {
			return Page{}, err
		}
		page.Next = base64.RawURLEncoding.EncodeToString(cursor)
	}
	return page, nil
}

func (opts ListOptions) search() (store.Search, error) {
	region, err := opts.region()
	search := store.Search{
		Region: region, Operation: opts.Operation, Labels: opts.Labels, WithResultStart: opts.Endings,
		OlderThan: opts.OlderThan, NewerThan: opts.NewerThan, Limit: cmp.Or(opts.Limit, defaultPageSize),
	}
	if err := cmp.Or(err, engine.CheckFilter(opts.Operation, nil, opts.Labels)); err != nil {
		return search, err
	}
	for _, state := range opts.States {
		if !slices.Contains(storedStates, state) {
			return search, fmt.Errorf("pgidem: there is no state %q: use one of %v", state, storedStates)
		}
		search.States = append(search.States, string(state))
	}
	switch {
	case opts.OlderThan < 0 || opts.NewerThan < 0:
		return search, errors.New("pgidem: an age must not be negative")
	case opts.Limit < 0 || opts.Limit > maxPageSize:
		return search, fmt.Errorf("pgidem: the limit is %d, and must be between 1 and %d", opts.Limit, maxPageSize)
	case opts.After == "":
		return search, nil
	}
	cursor, err := base64.RawURLEncoding.DecodeString(opts.After)
	if err != nil || json.Unmarshal(cursor, &search.After) != nil || search.After.Key == "" {
		return search, errors.New("pgidem: the cursor is not one that a page ended with: copy all of it")
	}
	return search, nil
}
