package store

import (
	"context"
	"database/sql/driver"
	"errors"
)

// mortal makes connections that PostgreSQL ends if their host freezes or vanishes in a transaction.
// Its locks would otherwise hold up every other host for hours. A value that the URL or the administrator has set stands.
// Each connection also declares this program's format.
type mortal struct{ driver.Connector }

func (m mortal) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := m.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	_, err = conn.(driver.ExecerContext).ExecContext(ctx, `SELECT set_config(name, value, FALSE) FROM (VALUES
		('idle_in_transaction_session_timeout', '30s'), ('tcp_keepalives_idle', '30s'), ('tcp_keepalives_interval', '10s')) AS wanted (name, value)
		JOIN pg_settings USING (name) WHERE source = 'default'
		UNION ALL SELECT set_config('dispatch.format', '`+format+`', FALSE)`, nil)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
