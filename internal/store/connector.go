package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
)

// sessionConnector applies Dispatch's settings to each new PostgreSQL connection.
//
// It sets timeouts, so that PostgreSQL ends the connection of a host that freezes or vanishes in the middle of a transaction.
// That transaction's locks would otherwise block every other host for hours. A timeout that the URL or the administrator
// has already set is left alone. It also declares this program's data format, which the database's triggers check.
type sessionConnector struct{ driver.Connector }

// Connect opens a connection, and applies the settings to it.
func (c sessionConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	_, err = conn.(driver.ExecerContext).ExecContext(ctx, `SELECT set_config(name, value, FALSE) FROM (VALUES
		('idle_in_transaction_session_timeout', '30s'), ('tcp_keepalives_idle', '30s'), ('tcp_keepalives_interval', '10s')) AS wanted (name, value)
		JOIN pg_settings USING (name) WHERE source = 'default'
		UNION ALL SELECT set_config('dispatch.format', '`+format+`', FALSE)`, nil)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("configure the connection: %w", err), conn.Close())
	}
	return conn, nil
}
