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

// Reader holds the queries that change nothing. A Store's Reader sees what has been committed, and a Tx's also sees that transaction's writes.
type Reader struct {
	db interface {
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
}

// The helpers in this file take a parameter named action: a phrase such as "list the hosts", with which they wrap any error.

// errStopScan is returned by a scan function to drop the current row, and end the query early with no error.
var errStopScan = errors.New("enough rows have been read")

// queryRows runs a query, and makes a record of each row with scan. With no rows it returns an empty slice, which JSON shows as [].
func queryRows[T any](ctx context.Context, r Reader, action string, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", action, QueryError{err})
	}
	defer rows.Close()
	records := []T{}
	for rows.Next() {
		var record T
		err := scan(rows, &record)
		if errors.Is(err, errStopScan) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", action, QueryError{err})
		}
		records = append(records, record)
	}
	if err := rows.Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", action, QueryError{err})
	}
	return records, nil
}

// queryDocs runs a query that selects only a doc column, and decodes each row.
func queryDocs[T any](ctx context.Context, r Reader, action, query string, args ...any) ([]T, error) {
	scan := func(rows *sql.Rows, record *T) error { return rows.Scan(jsonOf(record)) }
	return queryRows(ctx, r, action, scan, query, args...)
}

// queryDoc is queryDocs for one row. If there is none, it returns ErrNotFound after name, such as `agent "Dev"`. Users see that error.
func queryDoc[T any](ctx context.Context, r Reader, name, query string, args ...any) (T, error) {
	var record T
	err := r.db.QueryRowContext(ctx, query, args...).Scan(jsonOf(&record))
	if errors.Is(err, sql.ErrNoRows) {
		return record, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	if err != nil {
		return record, fmt.Errorf("read %s: %w", name, QueryError{err})
	}
	return record, nil
}

// queryValue runs a query that yields one row with one column.
func queryValue[T any](ctx context.Context, r Reader, action, query string, args ...any) (T, error) {
	var value T
	if err := r.db.QueryRowContext(ctx, query, args...).Scan(&value); err != nil {
		return value, fmt.Errorf("%s: %w", action, QueryError{err})
	}
	return value, nil
}

// The range of all UUIDs, and the fewest characters by which a user may abbreviate one.
const (
	lowestID       = "00000000-0000-0000-0000-000000000000"
	highestID      = "ffffffff-ffff-ffff-ffff-ffffffffffff"
	minIDPrefixLen = 4
)

// queryByPrefix finds the one record of a table whose id starts with prefix. noun, such as "run", names the record in errors.
func queryByPrefix[T any](ctx context.Context, r Reader, noun, table, prefix string) (T, error) {
	var none T
	start := strings.ToLower(prefix)
	onlyIDCharacters := strings.Trim(start, "0123456789abcdef-") == ""
	if len(start) < minIDPrefixLen || len(start) > len(lowestID) || !onlyIDCharacters {
		return none, fmt.Errorf("%s %q: %w", noun, prefix, ErrNotFound)
	}
	// A range between two whole ids uses the primary key, and means the same under every collation.
	from := start + lowestID[len(start):]
	to := start + highestID[len(start):]
	found, err := queryDocs[T](ctx, r, "find the "+noun, "SELECT doc FROM "+table+" WHERE id BETWEEN $1 AND $2 LIMIT 2", from, to)
	if err != nil {
		return none, err
	}
	switch len(found) {
	case 0:
		return none, fmt.Errorf("%s %q: %w", noun, prefix, ErrNotFound)
	case 1:
		return found[0], nil
	default:
		return none, run.Invalidf("%q matches more than one %s: give more of the id", prefix, noun)
	}
}

// execute runs a statement that returns no rows.
func (tx *Tx) execute(ctx context.Context, action, statement string, args ...any) error {
	if _, err := tx.tx.ExecContext(ctx, statement, args...); err != nil {
		return fmt.Errorf("%s: %w", action, QueryError{err})
	}
	return nil
}

// executeAffected is execute that also reports whether the statement affected any row.
func (tx *Tx) executeAffected(ctx context.Context, action, statement string, args ...any) (bool, error) {
	result, err := tx.tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, fmt.Errorf("%s: %w", action, QueryError{err})
	}
	affected, err := result.RowsAffected()
	if err != nil {
		return false, fmt.Errorf("%s: %w", action, QueryError{err})
	}
	return affected > 0, nil
}

// forUpdate returns the suffix that makes a SELECT lock its rows. SQLite needs none, since a transaction there locks the whole database.
func (tx *Tx) forUpdate() string {
	if tx.postgres {
		return " FOR NO KEY UPDATE"
	}
	return ""
}

// where builds a WHERE clause from conditions that must all hold, and numbers their arguments.
type where struct {
	conditions []string
	args       []any
}

// add appends a condition, whose one ? stands for arg.
func (w *where) add(condition string, arg any) {
	w.args = append(w.args, arg)
	placeholder := "$" + strconv.Itoa(len(w.args))
	w.conditions = append(w.conditions, strings.Replace(condition, "?", placeholder, 1))
}

// addIf is add for a condition that applies only if wanted is true.
func (w *where) addIf(wanted bool, condition string, arg any) {
	if wanted {
		w.add(condition, arg)
	}
}

// String returns the clause, with a space before it. With no conditions it selects every row.
func (w *where) String() string {
	return " WHERE " + strings.Join(append([]string{"TRUE"}, w.conditions...), " AND ")
}

// folded returns a name in the form in which names are indexed and compared: valid text, in lower case.
func folded(name string) string { return strings.ToLower(run.Readable(name)) }

// QueryError marks an error of the database itself, such as an outage, among the other causes for which some work may fail.
type QueryError struct{ error }

func (e QueryError) Unwrap() error { return e.error }
