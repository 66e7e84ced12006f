-- name: create
-- The session's own tables: a unit's valid records, the ones that failed, and the view that sql services read.
SET ftran.staged_for = '';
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
CREATE TEMP VIEW ftran_records AS
SELECT record_no, {fields} FROM pg_temp.ftran_staged
 WHERE "#position" BETWEEN pg_temp.ftran_setting('ftran.first') AND pg_temp.ftran_setting('ftran.last') {when};

-- name: narrowing
-- For scripts that handle order: ftran_narrow cuts `records` down to some of them. It copies those to
-- unused, negative positions, since the view and history both go by a range of positions.
CREATE INDEX ON pg_temp.ftran_staged (record_no) WHERE "#position" > 0;
CREATE OR REPLACE FUNCTION pg_temp.ftran_narrow(record_nos integer[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    ftran_last integer := (SELECT least(min("#position"), 0) - 1 FROM pg_temp.ftran_staged);
    ftran_count integer;
BEGIN
    INSERT INTO pg_temp.ftran_staged
    SELECT ftran_last + 1 - row_number() OVER (ROWS CURRENT ROW), s.record_no, {columns}
      FROM pg_temp.ftran_staged AS s WHERE s."#position" > 0 AND s.record_no = ANY(record_nos);
    GET DIAGNOSTICS ftran_count = ROW_COUNT;
    PERFORM set_config('ftran.first', (ftran_last + 1 - ftran_count)::text, true),
            set_config('ftran.last', ftran_last::text, true);
END $$;

-- name: plain_records
ALTER VIEW pg_temp.ftran_records RENAME TO ftran_staged_records;
CREATE TEMP TABLE ftran_records AS SELECT {columns} FROM pg_temp.ftran_staged_records WITH NO DATA;
DO $$ BEGIN
    DROP VIEW pg_temp.records;
    CREATE TEMP VIEW records AS TABLE pg_temp.ftran_records;
EXCEPTION WHEN undefined_table THEN
END $$

-- name: clear
TRUNCATE {table}

-- name: clear_few
-- Each TRUNCATE makes new files, which stay until the transaction ends.
DELETE FROM {table}

-- name: analyze
-- A small sample is enough to keep a script's joins from being planned for one row.
SET LOCAL default_statistics_target = 5; ANALYZE {table}; RESET default_statistics_target

-- name: remove
DELETE FROM pg_temp.ftran_staged WHERE "#position" = ANY(%(positions)s)

-- name: take_failures
DELETE FROM pg_temp.ftran_failures RETURNING *
