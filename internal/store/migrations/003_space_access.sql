-- Who may see a space. A row that is stored without these is the owner's alone, until the next start of a server decides.

-- +goose Up
ALTER TABLE spaces ADD COLUMN maker_id TEXT NOT NULL DEFAULT '';
ALTER TABLE spaces ADD COLUMN private BOOLEAN NOT NULL DEFAULT TRUE;
