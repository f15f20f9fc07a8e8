package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Reader holds the queries that change nothing.
type Reader struct {
	db interface {
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
}

// docs runs a query that selects one doc column, and decodes each row.
func docs[T any](ctx context.Context, r Reader, query string, args ...any) ([]T, error) {
	return rows(ctx, r, func(rows *sql.Rows, record *T) error { return rows.Scan(jsonOf(record)) }, query, args...)
}

// errEnough is how a scan ends the reading early.
var errEnough = errors.New("enough rows")

func rows[T any](ctx context.Context, r Reader, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	result, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	records := []T{}
	for result.Next() {
		var record T
		if err := scan(result, &record); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, result.Err()
}

// doc is docs for one row. what names the record in the error for none.
func doc[T any](ctx context.Context, r Reader, what, query string, args ...any) (T, error) {
	var record T
	err := r.db.QueryRowContext(ctx, query, args...).Scan(jsonOf(&record))
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%s: %w", what, ErrNotFound)
	}
	return record, err
}

// byPrefix finds the one record of a table whose id starts with prefix.
func byPrefix[T any](ctx context.Context, r Reader, what, table, prefix string) (T, error) {
	const lowest, highest = "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"
	var none T
	id := strings.ToLower(prefix)
	if len(id) < 4 || len(id) > len(lowest) || strings.Trim(id, "0123456789abcdef-") != "" {
		return none, fmt.Errorf("%s %q: %w", what, prefix, ErrNotFound)
	}
	// Whole ids as bounds sort the same way under every collation, and use the primary key.
	found, err := docs[T](ctx, r, "SELECT doc FROM "+table+" WHERE id BETWEEN $1 AND $2 LIMIT 2", id+lowest[len(id):], id+highest[len(id):])
	switch {
	case err != nil:
		return none, err
	case len(found) == 0:
		return none, fmt.Errorf("%s %q: %w", what, prefix, ErrNotFound)
	case len(found) > 1:
		return none, run.Invalidf("%q matches more than one %s: give more of the id", prefix, what)
	}
	return found[0], nil
}

func (tx *Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := tx.tx.ExecContext(ctx, query, args...)
	return err
}

// changed is exec that also reports whether any row was touched.
func (tx *Tx) changed(ctx context.Context, query string, args ...any) (bool, error) {
	result, err := tx.tx.ExecContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// forUpdate is the suffix that locks the selected rows. A SQLite transaction already holds the whole database.
func (tx *Tx) forUpdate() string {
	if tx.postgres {
		return " FOR NO KEY UPDATE"
	}
	return ""
}

// where gathers the optional conditions of a query.
type where struct {
	conditions []string
	args       []any
}

// add appends a condition whose one ? stands for arg, if on is set.
func (w *where) add(on bool, condition string, arg any) {
	if on {
		w.args = append(w.args, arg)
		w.conditions = append(w.conditions, strings.Replace(condition, "?", "$"+strconv.Itoa(len(w.args)), 1))
	}
}

func (w *where) String() string {
	return " WHERE " + strings.Join(append([]string{"TRUE"}, w.conditions...), " AND ")
}
