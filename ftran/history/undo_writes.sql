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
