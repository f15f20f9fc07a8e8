-- A program of format 1 rewrites a record with only the fields that it knows. It refuses to start on this schema, but one that
-- was frozen or cut off during the migration may come back. It declares no format, so these triggers refuse its writes.

-- +goose Up
-- +goose StatementBegin
CREATE FUNCTION refuse_old_format() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a newer Dispatch has upgraded this database to format %: upgrade Dispatch on this host', TG_ARGV[0]
        USING HINT = 'To change rows by hand, first run: SET dispatch.format = ' || TG_ARGV[0];
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
DO $$
DECLARE
    guarded TEXT;
BEGIN
    FOREACH guarded IN ARRAY ARRAY[
        'workspaces', 'agents', 'spaces', 'messages', 'sessions', 'runs', 'prompts', 'model_calls', 'members', 'credentials', 'outbox',
        'approvals', 'rules', 'goals', 'tickets', 'orchestrations', 'follow_ups', 'triggers', 'hosts', 'parcels', 'memories'
    ] LOOP
        EXECUTE format($create$
            CREATE TRIGGER refuse_old_format BEFORE INSERT OR UPDATE OR DELETE ON %I FOR EACH STATEMENT
            WHEN (COALESCE(NULLIF(current_setting('dispatch.format', TRUE), ''), '1')::integer < 2)
            EXECUTE FUNCTION refuse_old_format('2')
        $create$, guarded);
    END LOOP;
END
$$;
-- +goose StatementEnd
