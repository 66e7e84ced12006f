-- name: create
-- The session's own tables: a unit's valid records, the ones that failed, and the view that sql services read.
DROP TABLE IF EXISTS pg_temp.ftran_staged, pg_temp.ftran_failures CASCADE;
CREATE TEMP TABLE ftran_staged ("#position" integer NOT NULL, record_no integer NOT NULL, {columns});
CREATE INDEX ON pg_temp.ftran_staged ("#position");
CREATE TEMP TABLE ftran_failures (
    record_no integer, service integer, field text, code text, message text, value text, detail text,
    state text, constraint_name text, column_name text
);
-- The cost keeps the planner from calling it for each row.
CREATE OR REPLACE FUNCTION pg_temp.ftran_setting(name text) RETURNS integer
LANGUAGE plpgsql STABLE COST 10000 AS $$ BEGIN RETURN current_setting(name)::integer; END $$;
CREATE TEMP VIEW records AS
SELECT record_no, {fields} FROM pg_temp.ftran_staged
 WHERE "#position" BETWEEN pg_temp.ftran_setting('ftran.first') AND pg_temp.ftran_setting('ftran.last') {when};

-- name: clear
TRUNCATE pg_temp.ftran_staged

-- name: analyze
-- A small sample is enough to keep a script's joins from being planned for one row.
SET LOCAL default_statistics_target = 5; ANALYZE pg_temp.ftran_staged; RESET default_statistics_target

-- name: remove
DELETE FROM pg_temp.ftran_staged WHERE "#position" = ANY(%(positions)s)

-- name: take_failures
DELETE FROM pg_temp.ftran_failures RETURNING *
