-- name: add
-- A conflict without a place is the whole row's.
INSERT INTO {net}_conflicts
SELECT DISTINCT ON (id, place) * FROM ({source}) AS found (id, place, cause, actor, file_id)
 ORDER BY id, place, file_id DESC NULLS LAST, actor

-- name: leave_alone
WITH new AS (UPDATE {net}_conflicts SET is_new = false WHERE is_new RETURNING id, place),
     kept AS (SELECT id, array_agg(place) AS places, bool_or(place IS NULL) AS is_whole FROM new GROUP BY id)
UPDATE {net} AS n
   SET action = CASE WHEN NOT (is_whole OR n.was_added) THEN action END,
       places = ARRAY(SELECT unnest(n.places) EXCEPT SELECT unnest(kept.places))
  FROM kept WHERE kept.id = n.id

-- name: forget_idle
-- Nothing is lost by leaving a row that the file left as it found it.
DELETE FROM {net}_conflicts AS c USING {net} AS n
 WHERE n.id = c.id AND n.before IS NOT DISTINCT FROM n.after AND NOT n.is_broken

-- name: later_change_sets
-- A file that was wholly undone, and its undo, cancel out.
SELECT column_names, array_agg(change_set_id) FROM ftran.history_change_set AS c
 WHERE relation = %(relation)s::oid AND change_set_id > %(first)s AND file_id IS DISTINCT FROM %(file_id)s
   AND NOT EXISTS (SELECT FROM ftran.file_request AS f
                    WHERE f.file_id = coalesce(c.file_id, c.undoes_file_id) AND f.undo_conflicts = 0)
 GROUP BY column_names

-- name: changed_in_history
-- It also finds a value that was changed and changed back.
SELECT n.id, place, CASE WHEN h.after IS NULL THEN 'deleted since' WHEN h.before IS NULL THEN 'added since'
                         ELSE 'changed since' END, c.actor, c.file_id
  FROM ftran.history_row AS h JOIN ftran.history_change_set AS c USING (change_set_id)
  JOIN {net} AS n ON {own_key} = {their_key} AND h.change_set_id > n.change_set_id,
       unnest(CASE WHEN n.action = 'update' AND NOT n.was_added AND num_nulls(h.before, h.after) = 0 THEN n.places
                   ELSE ARRAY[NULL::integer] END) AS place
 WHERE h.change_set_id = ANY(ARRAY[{ids}]::bigint[]) AND n.action IS NOT NULL
   AND (place IS NULL OR h.before[(ARRAY[{theirs}])[place]] IS DISTINCT FROM h.after[(ARRAY[{theirs}])[place]])

-- name: changed_in_table
-- Whatever history may have missed.
SELECT id, place, CASE WHEN is_broken THEN 'changed between two of the file''s changes, or by a trigger on its own row'
                       WHEN is_gone THEN 'deleted since, or its key was changed' ELSE 'changed since' END,
       NULL::text, NULL::bigint
  FROM {net} AS n,
       unnest(CASE WHEN is_broken OR is_gone OR was_added OR action = 'delete' THEN ARRAY[NULL::integer]
                   ELSE places END) AS place
 WHERE action IS NOT NULL AND (is_broken OR is_gone OR now IS NOT NULL)
   AND CASE WHEN is_broken OR is_gone THEN true WHEN action = 'insert' THEN false
            WHEN place IS NULL THEN ARRAY[{moved}]::integer[] && ARRAY[{all_places}]::integer[]
            ELSE ARRAY[{moved}]::integer[] @> ARRAY[place] END

-- name: carried
SELECT n.id, place, 'a later file carried its key', f.actor, f.file_id
  FROM {net} AS n JOIN ({keys}) AS later ON {same} JOIN ftran.file_request AS f ON f.file_id = later.file_id,
       unnest(CASE WHEN n.action = 'update' AND NOT {is_whole} THEN n.places ELSE ARRAY[NULL::integer] END) AS place
 WHERE n.action IS NOT NULL AND (place IS NULL OR place = ANY(ARRAY[{places}]::integer[]))

-- name: coming
-- The rows that the undo inserts or updates, as they will be.
SELECT n.id AS "#id", {columns} FROM {net} AS n LEFT JOIN {table} AS t ON {found} AND n.action = 'update'
 WHERE n.action IN ('insert', 'update')

-- name: staying
SELECT t.* FROM {table} AS t WHERE NOT EXISTS (SELECT FROM {net} AS n WHERE {found} AND n.action IN ('update', 'delete'))

-- name: leaving
-- The rows that the undo deletes, if only for a moment, or in which it changes one of these places.
SELECT n.id AS "#id", t.* FROM {net} AS n JOIN {table} AS t ON {found}
 WHERE n.action = 'delete' OR (n.action = 'update' AND n.places && ARRAY[{places}]::integer[])
    OR (n.action = 'update' AND n.was_added AND {cascades})

-- name: whole_rows
SELECT "#id", NULL::integer, {cause}, NULL::text, NULL::bigint FROM ({rows}) AS r WHERE {condition}

-- name: writes_of_records
-- A row that the file changed several times may have been written by several records.
SELECT n.id, coalesce(CASE WHEN n.lineage IS NULL THEN n.record_no ELSE s.record_no END, 0) AS record_no,
       n.id IN (SELECT id FROM {net}_conflicts) AS is_left,
       n.action IS NOT NULL AND n.places IS DISTINCT FROM '{{}}' AS is_put_back
  FROM {net} AS n LEFT JOIN {net}_steps AS s ON s.lineage = n.lineage

-- name: rest_of_records
SELECT id, NULL::integer, 'another part of its record stays', NULL::text, NULL::bigint FROM ({own}) AS own
 WHERE is_put_back AND record_no IN (SELECT record_no FROM ({every}) AS every WHERE is_left AND record_no > 0)

-- name: listing
SELECT c.place, c.cause, c.actor, c.file_id, n.record_no, n.before, n.after,
       CASE WHEN NOT n.is_gone THEN coalesce(n.now, n.after) END
  FROM (SELECT * FROM {net}_conflicts ORDER BY id, place LIMIT {most}) AS c JOIN {net} AS n USING (id)
 ORDER BY id, c.place

-- name: tables_named
SELECT to_regclass(name)::oid FROM unnest(%s::text[]) AS name

-- name: tables_of_type
SELECT DISTINCT relation::oid FROM ftran.history_change_set JOIN ftran.file_request USING (file_id)
 WHERE request_type = %s

-- name: own_keys
-- The file's records whose key a later one carried. A null stands for the rows that name no record.
SELECT DISTINCT side.record_no, later.file_id
  FROM ftran_undo_keys AS own JOIN ftran_undo_keys AS later ON later.key = own.key AND later.file_id <> own.file_id,
       LATERAL (VALUES (own.record_no), (NULL)) AS side (record_no)
 WHERE own.file_id = {file_id}

-- name: last_snapshot
SELECT file_id FROM ftran.file_snapshot WHERE file_id IN ({file_ids}) AND applied_at IS NOT NULL
 ORDER BY file_id DESC LIMIT 1
