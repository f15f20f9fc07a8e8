package store

import (
	"context"
	"database/sql"
)

// Item is an event, or a domain event, as the one line of JSON that it is stored as.
type Item struct {
	Seq  int64
	JSON []byte
}

// Page is consecutive items of one series.
type Page []Item

const pageSize = 256

// Full reports whether more items may have been stored when the page was read.
func (p Page) Full() bool { return len(p) == pageSize }

// page reads from a table, with a condition whose $1 stands for the series' owner.
func (r Reader) page(ctx context.Context, from, ownerID string, after int64) (Page, error) {
	return rows(ctx, r, func(rows *sql.Rows, item *Item) error { return rows.Scan(&item.Seq, &item.JSON) },
		`SELECT seq, doc FROM `+from+` AND seq > $2 ORDER BY seq LIMIT $3`, ownerID, after, pageSize)
}
