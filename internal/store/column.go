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

// jsonColumn reads and writes a record as a doc column.
type jsonColumn[T any] struct {
	record *T
	// stored is the doc that the record replaces, and err the failure to read it.
	stored []byte
	err    error
}

// jsonOf is for reading a record, and for writing a new row. A row that may exist is written with jsonOver.
func jsonOf[T any](record *T) jsonColumn[T] { return jsonColumn[T]{record: record} }

// jsonOver is jsonOf for a record that replaces the doc of a row, if there is one. It keeps the fields that a newer
// host wrote there. row is a table and a condition. If the row cannot be read, the statement that takes the value fails.
func jsonOver[T any](ctx context.Context, tx *Tx, record *T, row string, args ...any) jsonColumn[T] {
	column := jsonOf(record)
	err := tx.db.QueryRowContext(ctx, `SELECT doc FROM `+row+tx.forUpdate(), args...).Scan(&column.stored)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		column.err = fmt.Errorf("read the record that is replaced: %w", err)
	}
	return column
}

func (c jsonColumn[T]) Value() (driver.Value, error) {
	if c.err != nil {
		return nil, c.err
	}
	data, err := jsonkeep.MarshalOver(c.stored, c.record)
	// Raw JSON inside a record is copied as it came, so it can still hold broken UTF-8.
	return run.Readable(string(data)), err
}

func (c jsonColumn[T]) Scan(value any) error {
	var data sql.Null[[]byte]
	if err := data.Scan(value); err != nil {
		return err
	}
	if err := jsonkeep.Unmarshal(data.V, c.record); err != nil {
		return err
	}
	if r, isRun := any(c.record).(*run.Run); isRun {
		r.InferPhase()
	}
	return nil
}
