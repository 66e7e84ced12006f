-- name: begin
-- Nothing comes back once the step has run.
WITH stale AS (DELETE FROM ftran.file_snapshot_missing WHERE file_id = %(file_id)s)
INSERT INTO ftran.file_snapshot AS s (file_id) VALUES (%(file_id)s)
    ON CONFLICT (file_id) DO UPDATE SET rows_ended = NULL WHERE s.applied_at IS NULL
RETURNING file_id

-- name: find
WITH part AS (SELECT {key} FROM {table}, {file} WHERE {is_in_part}),
     missing AS (
        INSERT INTO ftran.file_snapshot_missing
        SELECT {file_id}, ARRAY[{texts}] FROM part
         WHERE {is_usable} AND {has_key} AND NOT EXISTS (SELECT FROM pg_temp.ftran_present AS p WHERE {same_key})
        RETURNING 1)
SELECT (SELECT count(*) FROM missing), (SELECT count(*) FROM part)

-- name: is_due
SELECT FROM ftran.file_snapshot WHERE file_id = %(file_id)s AND applied_at IS NULL

-- name: end
{change} {file}
 WHERE {is_in_part}
   AND ({key}) IN (SELECT {typed} FROM ftran.file_snapshot_missing AS m WHERE m.file_id = {file_id})

-- name: done
WITH spent AS (DELETE FROM ftran.file_snapshot_missing WHERE file_id = %(file_id)s)
UPDATE ftran.file_snapshot SET rows_ended = %(rows)s, applied_at = clock_timestamp() WHERE file_id = %(file_id)s

-- name: stopped
-- Another file of its type that is partly applied, and has yet to end its missing rows.
WHERE request_type = %(request_type)s AND status = 'PENDING' AND processed > 0 AND file_id <> %(file_id)s
  AND file_id IN (SELECT file_id FROM ftran.file_snapshot WHERE applied_at IS NULL)
ORDER BY file_id LIMIT 1
