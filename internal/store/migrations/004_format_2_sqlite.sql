-- Only one server at a time has a SQLite database, and a program of format 1 refuses to start on this version of the schema.

-- +goose Up
SELECT 1;
