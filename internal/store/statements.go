package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"modernc.org/sqlite"
)

// SQLite takes longer to parse most of our statements than to run them, so each connection keeps them prepared.
// That is done below database/sql, whose own prepared statements cannot be made while a transaction holds the only connection.

const (
	// maxKeptStatements is above the number that runs use. It bounds those that are put together for one request.
	maxKeptStatements = 200
	// maxKeptStatementBytes leaves out migrations.
	maxKeptStatementBytes = 2000
)

// openSQLitePool returns a pool of connections that keep their statements prepared.
func openSQLitePool(dsn string) *sql.DB { return sql.OpenDB(sqliteConnector(dsn)) }

// sqliteConnector connects to the database with that URL.
type sqliteConnector string

func (sqliteConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	full, ok := conn.(sqliteConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", conn), conn.Close())
	}
	return &preparingConn{sqliteConn: full, idle: map[string]sqliteStatement{}}, nil
}

// sqliteConn and sqliteStatement are what database/sql uses of the driver's types.
type (
	sqliteConn interface {
		driver.Conn
		driver.ConnBeginTx
		driver.ConnPrepareContext
		driver.Pinger
		driver.SessionResetter
		driver.Validator
	}
	sqliteStatement interface {
		driver.Stmt
		driver.StmtExecContext
		driver.StmtQueryContext
	}
)

// preparingConn needs no lock, since database/sql calls a connection and its rows from one goroutine at a time.
type preparingConn struct {
	sqliteConn
	// idle holds the statements that are not in use, by their text. A query that runs inside another with the same text gets its own.
	idle map[string]sqliteStatement
}

func (c *preparingConn) take(ctx context.Context, text string) (sqliteStatement, error) {
	if statement, found := c.idle[text]; found {
		delete(c.idle, text)
		return statement, nil
	}
	prepared, err := c.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	statement, ok := prepared.(sqliteStatement)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", prepared), prepared.Close())
	}
	return statement, nil
}

// putBack keeps a statement that has run. One that has failed is closed, so that no later query depends on the state in which that left it.
func (c *preparingConn) putBack(text string, statement sqliteStatement, failure error) {
	if failure != nil || len(text) > maxKeptStatementBytes || c.idle[text] != nil {
		_ = statement.Close() // This can only repeat the statement's last error.
		return
	}
	if len(c.idle) >= maxKeptStatements {
		c.closeIdle()
	}
	c.idle[text] = statement
}

func (c *preparingConn) closeIdle() {
	for _, statement := range c.idle {
		_ = statement.Close() // It has been reset, so it has no error to repeat.
	}
	clear(c.idle)
}

func (c *preparingConn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	statement, err := c.take(ctx, text)
	if err != nil {
		return nil, err
	}
	result, err := statement.ExecContext(ctx, args)
	c.putBack(text, statement, err)
	return result, err
}

func (c *preparingConn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	statement, err := c.take(ctx, text)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(ctx, args)
	if err != nil {
		c.putBack(text, statement, err)
		return nil, err
	}
	return &preparedRows{Rows: rows, conn: c, text: text, statement: statement}, nil
}

func (c *preparingConn) Close() error {
	c.closeIdle()
	return c.sqliteConn.Close()
}

// preparedRows gives its statement back when it is closed, which database/sql does once.
type preparedRows struct {
	driver.Rows
	conn      *preparingConn
	text      string
	statement sqliteStatement
}

func (r *preparedRows) Close() error {
	err := r.Rows.Close()
	r.conn.putBack(r.text, r.statement, err)
	return err
}
