package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/jsonkeep"
	"github.com/dispatch/dispatch/internal/core/run"
)

// jsonColumn converts between a record and the JSON in a doc column. It is a driver.Valuer and a sql.Scanner.
type jsonColumn[T any] struct {
	record *T
	// stored is the JSON that the record replaces, if there is any.
	stored []byte
	// err is set if that JSON could not be read.
	err error
}

// jsonOf wraps a record so that it can be scanned, or inserted as a new row. To replace a row that may exist, use jsonOver.
func jsonOf[T any](record *T) jsonColumn[T] { return jsonColumn[T]{record: record} }

// jsonOver wraps a record that replaces the doc of a row, if that row exists. During an upgrade a newer host may have stored
// fields that this program does not know, so it reads the stored doc and keeps those.
//
// row names the table and selects the row, as in "runs WHERE id = $1". If reading it fails, so does the statement that uses the result.
func jsonOver[T any](ctx context.Context, tx *Tx, record *T, row string, args ...any) jsonColumn[T] {
	column := jsonOf(record)
	err := tx.db.QueryRowContext(ctx, `SELECT doc FROM `+row+tx.forUpdate(), args...).Scan(&column.stored)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		column.err = fmt.Errorf("read the record that is replaced: %w", err)
	}
	return column
}

// Value encodes the record.
func (c jsonColumn[T]) Value() (driver.Value, error) {
	if c.err != nil {
		return nil, c.err
	}
	data, err := jsonkeep.MarshalOver(c.stored, c.record)
	// Raw JSON inside a record is copied as it came, so it can still hold broken UTF-8.
	return run.Readable(string(data)), err
}

// Scan decodes a doc into the record.
func (c jsonColumn[T]) Scan(value any) error {
	var data sql.Null[[]byte]
	if err := data.Scan(value); err != nil {
		return err
	}
	if err := jsonkeep.Unmarshal(data.V, c.record); err != nil {
		return err
	}
	// A run that an older version stored has no phase.
	if r, isRun := any(c.record).(*run.Run); isRun {
		r.InferPhase()
	}
	return nil
}
