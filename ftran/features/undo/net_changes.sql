-- name: changed
-- The tables that a file changed. One that was dropped since has the name that history kept.
SELECT CASE WHEN c.oid IS NULL THEN max(table_name) ELSE s.relation::text END,
       c.oid IS NOT NULL AND ftran.is_tracked(c.oid), count(DISTINCT column_names), max(column_names),
       array_agg(change_set_id ORDER BY change_set_id)
  FROM ftran.history_change_set AS s LEFT JOIN pg_class AS c ON c.oid = s.relation
 WHERE file_id = %s GROUP BY s.relation, c.oid ORDER BY 1

-- name: settings
-- Those under which history wrote its values as text.
SET LOCAL IntervalStyle = 'postgres'; SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 1;
SET LOCAL bytea_output = 'hex'

-- name: changes
SELECT change_set_id, row_no, record_no, before, after, {old_key} AS old_key, {new_key} AS new_key
  FROM ftran.history_row WHERE change_set_id = ANY(ARRAY[{ids}]::bigint[])

-- name: repeated_keys
CREATE TEMP TABLE {net}_repeated ON COMMIT DROP AS
SELECT key FROM (SELECT old_key FROM ({changes}) AS c
                  UNION ALL
                 SELECT new_key FROM ({changes}) AS c
                  WHERE before IS NOT NULL AND after IS NOT NULL AND new_key <> old_key) AS touched (key)
 GROUP BY key HAVING count(*) > 1

-- name: steps
-- The changes of the rows that have several. A row is its key, unless keys changed.
ANALYZE {net}_repeated;
CREATE TEMP TABLE {net}_steps ON COMMIT DROP AS
SELECT row_number() OVER (ORDER BY change_set_id, row_no) AS step, c.*, old_key AS lineage
  FROM ({changes}) AS c
  LEFT JOIN {net}_repeated AS o ON o.key = old_key LEFT JOIN {net}_repeated AS w ON w.key = new_key
 WHERE {any_repeated} AND coalesce(o.key, w.key) IS NOT NULL

-- name: any_key_changed
SELECT FROM {net}_steps WHERE old_key <> new_key LIMIT 1

-- name: follow_keys
-- A change follows the one that last left a row at its old key. A statement reads all before it writes.
CREATE TEMP TABLE {net}_links ON COMMIT DROP AS
SELECT step, previous FROM (
    SELECT step, leaves, CASE WHEN lag(leaves) OVER at_key THEN lag(step) OVER at_key END AS previous
      FROM {net}_steps, LATERAL (VALUES (false, old_key), (true, new_key)) AS side (leaves, key)
    WINDOW at_key AS (PARTITION BY key ORDER BY change_set_id, leaves)) AS sides
 WHERE NOT leaves;
CREATE INDEX ON {net}_links (previous);
WITH RECURSIVE chain (step, head) AS (
    SELECT step, step FROM {net}_links WHERE previous IS NULL
     UNION ALL
    SELECT l.step, head FROM chain, LATERAL (SELECT step FROM {net}_links WHERE previous = chain.step OFFSET 0) AS l)
UPDATE {net}_steps AS s SET lineage = head FROM chain WHERE chain.step = s.step

-- name: only_changes
SELECT change_set_id, row_no, record_no, NULL AS lineage, false AS is_broken, false AS was_added,
       before, after
  FROM ({changes}) AS c

-- name: only_changes_and_chains
-- A chain is broken where a change did not start from what the one before it left.
{only_changes}
 WHERE NOT EXISTS (SELECT FROM {net}_repeated WHERE key = old_key)
   AND NOT EXISTS (SELECT FROM {net}_repeated WHERE key = new_key)
 UNION ALL
SELECT change_set_id, row_no, record_no, lineage, is_broken, was_added, first_before, after
  FROM (SELECT *, first_value(before) OVER so_far AS first_before, bool_or(breaks) OVER so_far AS is_broken,
               bool_or(before IS NULL) OVER so_far AS was_added
          FROM (SELECT *, lag(step) OVER of_row IS NOT NULL AND lag(after) OVER of_row IS DISTINCT FROM before AS breaks,
                       lead(step) OVER of_row IS NULL AS is_last
                  FROM {net}_steps WINDOW of_row AS (PARTITION BY lineage ORDER BY step)) AS s
        WINDOW so_far AS (PARTITION BY lineage ORDER BY step ROWS UNBOUNDED PRECEDING)) AS s
 WHERE is_last

-- name: net
-- `action` is what the undo does, `places` the columns that an update puts back, and `now` the row
-- where it is no longer as the file left it. A conflict takes away the action, or some of the places.
-- A row that ended as it began is here too, in case the undo must take the way that the file came.
CREATE TEMP TABLE {net} ON COMMIT DROP AS
SELECT row_number() OVER () AS id, n.change_set_id, n.row_no, n.record_no, n.is_broken, n.was_added,
       n.after IS NOT NULL AND t.ctid IS NULL AS is_gone,
       CASE WHEN n.before IS NULL AND n.after IS NULL THEN 'pass' WHEN n.before IS NULL THEN 'delete'
            WHEN n.after IS NULL THEN 'insert' ELSE 'update' END AS action,
       CASE WHEN num_nulls(n.before, n.after) = 0 THEN array_remove(ARRAY[{differing}]::integer[], NULL) END AS places,
       {keys}, n.lineage,
       CASE WHEN t.ctid IS NOT NULL THEN nullif(ARRAY[{cells}]::text[] COLLATE "C", n.after) END AS now,
       n.before, n.after
  FROM (SELECT *, {typed_keys} FROM ({rows}) AS n) AS n LEFT JOIN {table} AS t ON {found};
ANALYZE {net} (id, action, is_gone, is_broken, {key_names});
CREATE TEMP TABLE {net}_conflicts (id bigint, place integer, cause text, actor text, file_id bigint,
                                   is_new boolean DEFAULT true) ON COMMIT DROP

-- name: figures
SELECT count(*) FILTER (WHERE action = 'delete'), count(*) FILTER (WHERE action = 'insert'),
       count(*) FILTER (WHERE action = 'update' AND cardinality(places) > 0),
       (SELECT count(*) FROM {net}_conflicts), ARRAY[{by_column}]::bigint[]
  FROM {net}

-- name: examples
SELECT record_no, places, before, after FROM {net}
 WHERE action = '{action}' AND places IS DISTINCT FROM ARRAY[]::integer[] LIMIT {most}
