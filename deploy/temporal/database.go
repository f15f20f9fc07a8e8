package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/primitives/timestamp"
	"go.temporal.io/server/schema"
	"go.temporal.io/server/schema/sqlite"
)

const (
	databaseFile = "temporal.db"
	namespace    = "default"
	retention    = 30 * 24 * time.Hour
)

// databaseConfig has SQLite sync each commit to the disk, so that a power cut loses no workflow that was accepted.
func databaseConfig() *config.SQL {
	return &config.SQL{
		PluginName:        sqliteplugin.PluginName,
		DatabaseName:      databaseFile,
		ConnectAttributes: map[string]string{"mode": "rw", "journal_mode": "wal", "synchronous": "full", "busy_timeout": "10000"},
	}
}

// prepareDatabase brings the schema up to date and creates the namespace. Both steps are atomic
// and can be repeated, so the process may be killed at any point.
func prepareDatabase(attributes []string) error {
	if err := migrate(); err != nil {
		return err
	}
	keywords := map[string]enums.IndexedValueType{}
	for _, name := range attributes {
		keywords[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
	}
	ns, err := sqlite.NewNamespaceConfig(clusterName, namespace, false, keywords)
	if err != nil {
		return err
	}
	ns.Detail.Config.Retention = timestamp.DurationPtr(retention)
	return sqlite.CreateNamespaces(databaseConfig(), ns)
}

// migrate creates or upgrades the schema, in one transaction. On SQLite, Temporal itself neither records its schema's version
// nor upgrades it, so the versions are kept in a table of our own.
func migrate() (err error) {
	db, err := sql.Open("sqlite", "file:"+databaseFile+"?_pragma=busy_timeout=10000&_pragma=journal_mode=wal")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := migrateStores(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// migrateStores migrates Temporal's two stores, which share the one database.
func migrateStores(tx *sql.Tx) error {
	if _, err := tx.Exec(`CREATE TABLE IF NOT EXISTS dispatch_schema (store TEXT PRIMARY KEY, version TEXT NOT NULL)`); err != nil {
		return err
	}
	if err := migrateStore(tx, "temporal", sqlite.Version); err != nil {
		return err
	}
	return migrateStore(tx, "visibility", sqlite.VisibilityVersion)
}

// migrateStore brings one store's schema to the version want.
func migrateStore(tx *sql.Tx, store, want string) error {
	var have string
	err := tx.QueryRow(`SELECT version FROM dispatch_schema WHERE store = ?`, store).Scan(&have)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("read the version of the %s schema: %w", store, err)
	}
	if have == want {
		return nil
	}
	scripts, err := upgradeScripts(path.Join("sqlite/v3", store), have, want)
	if err != nil {
		return err
	}
	for _, script := range scripts {
		statements, err := fs.ReadFile(schema.Assets(), script)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(string(statements)); err != nil {
			return fmt.Errorf("apply %s: %w", script, err)
		}
	}
	_, err = tx.Exec(`REPLACE INTO dispatch_schema VALUES (?, ?)`, store, want)
	return err
}

// upgradeScripts lists the scripts, among Temporal's embedded ones, that lead from the version have to the version want.
// An empty have means a new database. Versions count 0.1, 0.2 and so on, and 0.10 comes after 0.9.
func upgradeScripts(dir, have, want string) (scripts []string, err error) {
	if have == "" {
		return []string{path.Join(dir, "schema.sql")}, nil
	}
	var from, to int
	_, err = fmt.Sscanf(have+" "+want, "0.%d 0.%d", &from, &to)
	canUpgrade := err == nil && from <= to
	if !canUpgrade {
		return nil, fmt.Errorf("a newer Dispatch wrote it (schema %s; this one knows %s): upgrade Dispatch", have, want)
	}
	for version := from + 1; version <= to; version++ {
		step := fmt.Sprintf("%s/versioned/v0.%d", dir, version)
		var manifest struct{ SchemaUpdateCqlFiles []string }
		data, err := fs.ReadFile(schema.Assets(), path.Join(step, "manifest.json"))
		if err == nil {
			err = json.Unmarshal(data, &manifest)
		}
		if err != nil {
			return nil, fmt.Errorf("no upgrade from schema %s to %s: %w", have, want, err)
		}
		for _, file := range manifest.SchemaUpdateCqlFiles {
			scripts = append(scripts, path.Join(step, file))
		}
	}
	return scripts, nil
}
