#!/bin/sh
# Creates or upgrades Temporal's two databases. Each step does nothing if it has been done, so this runs at every start.
set -eu

# prepare DATABASE SCHEMA
prepare() {
	temporal-sql-tool --database "$1" create
	temporal-sql-tool --database "$1" setup-schema --version 0.0
	temporal-sql-tool --database "$1" update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

prepare temporal temporal
prepare temporal_visibility visibility
