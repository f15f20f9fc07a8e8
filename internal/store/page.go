package store

import (
	"context"
	"database/sql"
)

// Item is a run's event or a domain event, as the single line of JSON in which it is stored. It can be sent to a client undecoded.
type Item struct {
	Seq  int64
	JSON []byte
}

// Page holds consecutive items of one run's events, or of one workspace's feed.
type Page []Item

const pageSize = 256

// Full reports whether the page has the most items that it can, so that another page may follow at once.
func (p Page) Full() bool { return len(p) == pageSize }

// page reads the items that follow the one numbered after. from names a table and selects a series, as in "events WHERE run_id = $1".
func (r Reader) page(ctx context.Context, from, ownerID string, after int64) (Page, error) {
	scan := func(rows *sql.Rows, item *Item) error { return rows.Scan(&item.Seq, &item.JSON) }
	return queryRows(ctx, r, "read a page of events", scan,
		`SELECT seq, doc FROM `+from+` AND seq > $2 ORDER BY seq LIMIT $3`, ownerID, after, pageSize)
}
