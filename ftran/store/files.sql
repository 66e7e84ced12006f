-- name: next_id
SELECT nextval(pg_get_serial_sequence('ftran.file_request', 'file_id'))

-- name: keep_version
INSERT INTO ftran.request_type_version (hash, request_type, toml, files)
VALUES (%(hash)s, %(code)s, %(toml)s, %(files)s) ON CONFLICT DO NOTHING

-- name: list_type
INSERT INTO ftran.request_type
SELECT %(code)s, %(description)s, %(columns)s::text[] EXCEPT TABLE ftran.request_type
ON CONFLICT (request_type) DO UPDATE SET description = excluded.description, column_names = excluded.column_names

-- name: unlist_other_types
DELETE FROM ftran.request_type WHERE request_type <> ALL(%(codes)s::text[])

-- name: version
SELECT request_type, toml, files FROM ftran.request_type_version WHERE hash = %(hash)s

-- name: original
-- The file that a new one repeats, and in what. A rejects file keeps its original's sequence number.
SELECT file_id, file_name, shared
  FROM (SELECT *, 'name' AS shared FROM ftran.file_request
         WHERE request_type = %(request_type)s AND plain_name = %(plain_name)s AND feed = %(feed)s
        UNION ALL
        SELECT *, 'sequence' FROM ftran.file_request
         WHERE request_type = %(request_type)s AND sequence = %(sequence)s AND feed = %(feed)s
           AND NOT (rejects_written_at IS NOT NULL AND %(total)s <= total - processed)
        UNION ALL
        SELECT *, 'content' FROM ftran.file_request
         WHERE request_type = %(request_type)s AND records_sha256 = %(records_sha256)s) AS alike
 WHERE shared = ANY(%(by)s) AND file_id <> %(file_id)s
   AND (status IN ('COMPLETE', 'PENDING', 'HELD') OR processed + pending > 0) AND undo_conflicts IS DISTINCT FROM 0
 ORDER BY shared, file_id
 LIMIT 1

-- name: line
-- A feed's unfinished files, in the order in which they must run.
WHERE request_type = %(request_type)s AND feed IS NOT DISTINCT FROM %(feed)s AND closed_at IS NULL
ORDER BY ended_at NULLS LAST, started_at NULLS LAST, merged_into NULLS LAST,
         length(sequence), sequence COLLATE "C", file_id

-- name: waiting_types
SELECT request_type FROM ftran.file_request WHERE feed = %(feed)s AND closed_at IS NULL
 GROUP BY request_type ORDER BY min(file_id)

-- name: with_waiting_records
-- An upload-only snapshot may have been cut off between its last record and its last step.
WHERE request_type = %(request_type)s AND ended_at IS NOT NULL
  AND (pending > 0 OR file_id = ANY(ARRAY(SELECT file_id FROM ftran.file_snapshot WHERE applied_at IS NULL)))
ORDER BY started_at, file_id

-- name: relatives
-- The files whose records a correction must not repeat: all that correct the same original, and any
-- that had just its records.
WHERE file_id <> %(file_id)s AND (
      file_id IN (
        WITH RECURSIVE family (file_id, corrects_file_id) AS (
            SELECT file_id, corrects_file_id FROM ftran.file_request WHERE file_id = %(file_id)s
            UNION
            SELECT f.file_id, f.corrects_file_id FROM ftran.file_request AS f, family
             WHERE f.file_id = family.corrects_file_id OR f.corrects_file_id = family.file_id)
        SELECT file_id FROM family)
      OR request_type = %(request_type)s AND records_sha256 = %(records_sha256)s)
ORDER BY file_id

-- name: corrected_whose_rejects_it_may_be
-- Rejects keep their file's sequence number. Those as large as a whole file count until the next has come.
AS source
WHERE file_id = ANY(ARRAY(SELECT corrects_file_id FROM ftran.file_request WHERE corrects_file_id IS NOT NULL))
  AND request_type = %(request_type)s AND rejects_written_at IS NOT NULL AND purged_at IS NULL
  AND %(total)s BETWEEN 1 AND total - processed AND sequence IS NOT DISTINCT FROM %(sequence)s
  AND (2 * %(total)s::bigint < total OR NOT EXISTS (
          SELECT FROM ftran.file_request
           WHERE request_type = %(request_type)s AND status = 'COMPLETE' AND corrects_file_id IS NULL
             AND accepted_at > source.rejects_written_at))
ORDER BY file_id DESC

-- name: applied_since
-- A correction relies on the records that it skipped, so those count too. So does an earlier file that
-- was retried since.
WHERE file_id <> %(file_id)s AND started_at IS NOT NULL
  AND (coalesce(ended_at, 'infinity') > %(started_at)s
       OR last_applied_at > (SELECT first_applied_at FROM ftran.file_request WHERE file_id = %(file_id)s))
  AND (processed > 0 OR (status = 'COMPLETE' AND skipped > 0)) AND undo_conflicts IS DISTINCT FROM 0
ORDER BY file_id

-- name: search
WHERE (%(request_type)s::text IS NULL OR request_type = %(request_type)s)
  AND (%(status)s::text IS NULL OR status = %(status)s)
  AND (%(name)s::text IS NULL OR file_name ILIKE %(name)s OR file_name ILIKE %(name)s || '.%%')
  AND (%(since)s::timestamptz IS NULL OR accepted_at >= %(since)s)
  AND (%(before)s::timestamptz IS NULL OR accepted_at < %(before)s)
ORDER BY file_id DESC
LIMIT %(limit)s

-- name: count
UPDATE ftran.file_request
   SET processed = processed + %(processed)s, failed = failed + %(failed)s, skipped = skipped + %(skipped)s,
       first_applied_at = coalesce(first_applied_at, CASE WHEN %(processed)s > 0 THEN clock_timestamp() END),
       last_applied_at = CASE WHEN %(processed)s > 0 THEN clock_timestamp() ELSE last_applied_at END,
       rows_inserted = rows_inserted + %(inserted)s, rows_changed = rows_changed + %(changed)s,
       rows_left = rows_left + %(left)s, rows_deleted = rows_deleted + %(deleted)s,
       untracked_writes = ftran.with_untracked_writes(untracked_writes)
 WHERE file_id = %(file_id)s
RETURNING failed

-- name: end
-- A change of status names the one that it expects. No file ends while a unit of it is left.
UPDATE ftran.file_request AS f
   SET status = %(status)s, error_code = %(code)s, error_message = %(message)s, error_hint = %(hint)s,
       ended_at = clock_timestamp()
 WHERE file_id = %(file_id)s AND status = %(expected)s
   AND NOT EXISTS (SELECT FROM ftran.work_unit WHERE file_id = f.file_id)
RETURNING file_id
