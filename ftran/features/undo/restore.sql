-- name: delete
DELETE FROM {table} AS t USING {net} AS n WHERE {found} AND n.action = 'delete' AND {only}

-- name: update
UPDATE {table} AS t SET {assignments} FROM {net} AS n
 WHERE {found} AND n.action = 'update' AND cardinality(n.places) > 0 AND {only}

-- name: insert
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE
SELECT {values} FROM {net} AS n WHERE n.action = 'insert' AND {only}

-- name: again
-- Where a trigger has changed a value once more.
UPDATE {table} AS t SET {assignments} FROM {net} AS n
 WHERE n.action = 'update' AND {restored} AND ({differs})

-- name: check
-- How many rows are missing, and for each column whether any value is not as planned.
SELECT count(*) FILTER (WHERE t.ctid IS NULL), ARRAY[{differing}]::boolean[]
  FROM (SELECT * FROM {net} WHERE action IN ('insert', 'update') OFFSET 0) AS n LEFT JOIN {table} AS t ON {restored}

-- name: not_deleted
SELECT FROM {net} AS n JOIN {table} AS t ON {found} WHERE n.action = 'delete'
   AND NOT EXISTS (SELECT FROM {net} AS o WHERE o.action IN ('insert', 'update') AND {same_key}) LIMIT 1

-- name: reuses_keys
SELECT FROM {net}_steps WHERE before IS NULL OR after IS NULL OR old_key <> new_key LIMIT 1

-- name: place
-- A value that the file changed and changed back is gone through only if nobody has set it since.
CASE WHEN s.before[{place}] IS DISTINCT FROM s.after[{place}]
      AND (n.action <> 'update' OR {place} = ANY(n.places)
           OR (n.before[{place}] IS NOT DISTINCT FROM n.after[{place}]
               AND (coalesce(n.now, n.after))[{place}] IS NOT DISTINCT FROM n.after[{place}])) THEN {place} END

-- name: prepare
CREATE TEMP TABLE {net}_replay ON COMMIT DROP AS
SELECT change_set_id, row_no, before, after, places FROM {net} WHERE action IS NOT NULL AND lineage IS NULL
 UNION ALL
SELECT s.change_set_id, s.row_no, s.before, s.after, array_remove(ARRAY[{places}], NULL)
  FROM {net}_steps AS s JOIN {net} AS n USING (lineage) WHERE n.action IS NOT NULL;
CREATE INDEX ON {net}_replay (change_set_id, row_no);
ANALYZE {net}_replay (change_set_id, row_no)

-- name: statements
SELECT change_set_id, CASE WHEN before IS NULL THEN 'delete' WHEN after IS NULL THEN 'insert' ELSE 'update' END,
       min(row_no), max(row_no)
  FROM {net}_replay GROUP BY 1, 2

-- name: step_delete
DELETE FROM {table} AS t USING {net}_replay AS n WHERE {left} AND {rows}

-- name: step_update
UPDATE {table} AS t SET {assignments} FROM {net}_replay AS n WHERE {left} AND {rows} AND cardinality(n.places) > 0

-- name: step_insert
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {values} FROM {net}_replay AS n WHERE {rows}
