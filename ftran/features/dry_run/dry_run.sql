-- name: watch
-- A STABLE function sees what its caller sees, and a cursor goes on seeing what was there when it was
-- declared. So each FETCH answers one query about the tables as they were, without this transaction's writes.
CREATE OR REPLACE FUNCTION pg_temp.ftran_as_it_was() RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    answer json;
BEGIN
    EXECUTE current_setting('ftran.question') INTO answer;
    RETURN answer;
END $$;
DECLARE ftran_before NO SCROLL CURSOR FOR SELECT pg_temp.ftran_as_it_was() FROM generate_series(1, 20000)

-- name: start
-- Ages count back from this transaction. No writer that the cursor will miss is older than the horizon.
SELECT pg_current_xact_id()::text::bigint,
       pg_current_xact_id()::text::bigint - pg_snapshot_xmin(pg_current_snapshot())::text::bigint AS horizon,
       current_setting('track_counts')::boolean

-- name: newest
-- In a savepoint of its own, it has a later id than any other of this transaction so far.
INSERT INTO pg_temp.ftran_mark DEFAULT VALUES RETURNING age(xmin)

-- name: attempts
-- They include writes that were undone, so they only show where to look. A trigger may write in a schema
-- that we may not enter.
SELECT coalesce(pg_partition_root(relid), relid::regclass)::text, bool_or(has_schema_privilege(schemaname, 'USAGE')),
       sum(n_tup_ins)::bigint, sum(n_tup_upd)::bigint, sum(n_tup_del)::bigint
  FROM pg_catalog.pg_stat_xact_user_tables
 WHERE schemaname <> 'ftran' AND schemaname !~ '^pg_temp' AND n_tup_ins + n_tup_upd + n_tup_del > 0
   AND starts_with(obj_description(relid, 'pg_class'), 'ftran: scratch') IS NOT TRUE
 GROUP BY 1

-- name: truncated
-- Asked of the past. TRUNCATE hides a table's rows even from there, but gives it a new file.
SELECT coalesce(json_agg(DISTINCT coalesce(pg_partition_root(c.oid), c.oid::regclass)::text), '[]')
  FROM pg_catalog.pg_locks AS l JOIN pg_catalog.pg_class AS c ON c.oid = l.relation
 WHERE l.pid = pg_backend_pid() AND l.mode = 'AccessExclusiveLock' AND c.relkind = 'r'
   AND c.relpersistence <> 't' AND c.relfilenode <> pg_relation_filenode(c.oid)
   AND starts_with(obj_description(c.oid, 'pg_class'), 'ftran: scratch') IS NOT TRUE

-- name: is_mine
-- A row that can be seen though its writer has not committed is this transaction's own.
CASE WHEN age(t.xmin) BETWEEN {newest} AND {oldest}
     THEN pg_xact_status(({own_id} - age(t.xmin)::bigint)::text::xid8) = 'in progress' ELSE false END

-- name: only_inserts
SELECT (SELECT count(*) FROM {table} AS t WHERE {is_mine}),
       ARRAY(SELECT ARRAY[t.tableoid::text, t.ctid::text] FROM {table} AS t WHERE {is_mine} LIMIT {examples})

-- name: as_it_is
-- Being VOLATILE, it sees the present from within a query about the past.
DROP FUNCTION IF EXISTS pg_temp.ftran_as_it_is;
CREATE FUNCTION pg_temp.ftran_as_it_is() RETURNS TABLE (mine boolean, part oid, place tid, {columns})
LANGUAGE sql VOLATILE ROWS 100000 AS {body}

-- name: present_rows
SELECT {is_mine}, t.tableoid, t.ctid, {columns} FROM {table} AS t
 WHERE NOT t.xmax = '0' OR age(t.xmin) <= {horizon}

-- name: paired
-- Only a row with an xmax can have been changed or deleted.
FROM (SELECT t.tableoid AS part, t.ctid AS place, {columns} FROM {table} AS t WHERE NOT t.xmax = '0') AS b
FULL JOIN pg_temp.ftran_as_it_is() AS a ON {same_row}
WHERE (a.place IS NULL OR a.mine AND (b.place IS NULL OR a.place <> b.place OR a.part <> b.part))

-- name: make_listing
-- A query about the past may not write, but a VOLATILE function that it calls may.
DROP TABLE IF EXISTS pg_temp.ftran_listing;
CREATE TEMP TABLE ftran_listing (before text[], after text[]);
CREATE OR REPLACE FUNCTION pg_temp.ftran_list(text[], text[]) RETURNS integer LANGUAGE plpgsql VOLATILE
AS $$ BEGIN INSERT INTO pg_temp.ftran_listing VALUES ($1, $2); RETURN 1; END $$

-- name: list_all
SELECT to_json(count(pg_temp.ftran_list(CASE WHEN b.place IS NOT NULL THEN ARRAY[{b}] END,
                                        CASE WHEN a.place IS NOT NULL THEN ARRAY[{a}] END)))
{paired} AND (a.place IS NULL OR b.place IS NULL OR {is_changed})

-- name: compare
WITH pairs AS MATERIALIZED (
    SELECT CASE WHEN a.place IS NULL THEN 'delete' WHEN b.place IS NULL THEN 'insert' ELSE 'change' END AS action,
           b.part AS old_part, b.place AS old_place, a.part, a.place, {differs}
    {paired})
SELECT json_build_object(
           'inserted', count(*) FILTER (WHERE action = 'insert'),
           'changed', count(*) FILTER (WHERE action = 'change' AND ({any_differs})),
           'deleted', count(*) FILTER (WHERE action = 'delete'),
           'columns', ARRAY[{counts}],
           'rows_before', (SELECT count(*) FROM {table}),
           'examples', ARRAY(
               SELECT json_build_array(action, old_part, old_place, part, place)
                 FROM ((SELECT * FROM pairs WHERE action = 'insert' LIMIT {examples}) UNION ALL
                       (SELECT * FROM pairs WHERE action = 'change' AND ({any_differs}) LIMIT {examples}) UNION ALL
                       (SELECT * FROM pairs WHERE action = 'delete' LIMIT {examples})) AS few))
  FROM pairs

-- name: count
SELECT to_json(count(*)) FROM {table}

-- name: readable_rows
SELECT true, NULL::oid, NULL::tid, {columns} FROM {table} AS t

-- name: compare_values
SELECT json_build_object(
           'inserted', count(*) FILTER (WHERE action = 'insert'),
           'changed', count(*) FILTER (WHERE action = 'change' AND ({any_differs})),
           'deleted', count(*) FILTER (WHERE action = 'delete'),
           'columns', ARRAY[{counts}],
           'rows_before', count(*) FILTER (WHERE action <> 'insert'))
  FROM (SELECT CASE WHEN a.mine IS NULL THEN 'delete' WHEN b.was IS NULL THEN 'insert' ELSE 'change' END AS action,
               {differs}
          FROM (SELECT true AS was, {columns} FROM {table} AS t) AS b
          FULL JOIN pg_temp.ftran_as_it_is() AS a ON {same_row}) AS pairs

-- name: row
SELECT to_json(ARRAY[{texts}]) FROM {table} AS t WHERE t.tableoid = {part} AND t.ctid = {place}
