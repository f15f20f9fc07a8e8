package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"

	"github.com/dispatch/dispatch/internal/run"
)

// jsonColumn reads and writes a record as a doc column.
type jsonColumn[T any] struct{ record *T }

func jsonOf[T any](record *T) jsonColumn[T] { return jsonColumn[T]{record} }

func (c jsonColumn[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(c.record)
	// Raw JSON inside a record is copied as it came, so it can still hold broken UTF-8.
	return run.Readable(string(data)), err
}

func (c jsonColumn[T]) Scan(value any) error {
	var data sql.Null[[]byte]
	if err := data.Scan(value); err != nil {
		return err
	}
	return json.Unmarshal(data.V, c.record)
}
