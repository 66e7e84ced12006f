-- name: next_id
-- The lock keeps `give_back_ids` from coming between another's draw and its own look at the sequence.
SELECT nextval(pg_get_serial_sequence('ftran.file_request', 'file_id')) FROM pg_advisory_xact_lock_shared(%(lock)s)

-- name: give_back_ids
SELECT CASE WHEN NOT (has_sequence_privilege(ids, 'UPDATE') AND pg_try_advisory_xact_lock(%(lock)s)) THEN NULL
            WHEN pg_sequence_last_value(ids::regclass) = %(last)s
            THEN setval(ids::regclass, greatest(%(first)s::bigint - 1, 1), %(first)s::bigint > 1) END
  FROM pg_get_serial_sequence('ftran.file_request', 'file_id') AS ids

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

-- name: versions
SELECT request_type, toml, files FROM ftran.request_type_version WHERE request_type = %s ORDER BY first_used_at DESC

-- name: since_restart
-- A feed's earlier sequence numbers count for nothing once its sender has begun anew.
coalesce(coalesce(start_tick, end_tick) >= (
    SELECT max(start_tick) FROM ftran.file_request
     WHERE request_type = %(request_type)s AND feed = %(feed)s AND restarts_sequence), true)

-- name: line
-- A feed's unfinished files, in the order in which they must run. A correction goes ahead of its file.
AS f
WHERE request_type = %(request_type)s AND feed IS NOT DISTINCT FROM %(feed)s AND closed_at IS NULL {only}
ORDER BY end_tick NULLS LAST,
         NOT EXISTS (SELECT FROM ftran.file_request WHERE file_id = f.corrects_file_id AND ended_at IS NULL),
         start_tick NULLS LAST, merged_into NULLS LAST,
         sequence_number, length(sequence), sequence COLLATE "C", file_id

-- name: to_apply
AND status IN ('PENDING', 'HELD') AND (start_tick IS NOT NULL OR member_of IS NULL)

-- name: waiting_types
SELECT request_type FROM ftran.file_request WHERE feed = %(feed)s AND closed_at IS NULL
 GROUP BY request_type ORDER BY min(file_id)

-- name: with_waiting_records
-- An upload-only snapshot may have been cut off between its last record and its last step.
WHERE request_type = %(request_type)s AND ended_at IS NOT NULL
  AND (pending > 0 OR file_id = ANY(ARRAY(SELECT file_id FROM ftran.file_snapshot WHERE applied_at IS NULL)))
ORDER BY start_tick, file_id

-- name: with_only_a_retrys_end_left
WHERE file_id = ANY(ARRAY(TABLE ftran.open_retry)) AND request_type = %(request_type)s
  AND pending = 0 AND status <> 'HELD'
ORDER BY start_tick, file_id

-- name: open_retry
INSERT INTO ftran.open_retry VALUES (%s) ON CONFLICT DO NOTHING

-- name: has_open_retry
SELECT FROM ftran.open_retry WHERE file_id = %s

-- name: close_retry
DELETE FROM ftran.open_retry WHERE file_id = %s

-- name: with_those_waiting
WHERE file_id = ANY(%(file_id)s::bigint
      || ARRAY(SELECT file_id FROM ftran.file_request {with_waiting_records})
      || ARRAY(SELECT file_id FROM ftran.file_request
                WHERE request_type = %(request_type)s AND closed_at IS NULL AND status = 'PENDING'
                  AND start_tick IS NOT NULL))

-- name: relatives
WHERE file_id <> %(file_id)s AND file_id = ANY(ARRAY(
      WITH RECURSIVE family (file_id, corrects_file_id) AS (
          SELECT file_id, corrects_file_id FROM ftran.file_request WHERE file_id = %(file_id)s
          UNION
          SELECT f.file_id, f.corrects_file_id FROM ftran.file_request AS f, family
           WHERE f.file_id = family.corrects_file_id OR f.corrects_file_id = family.file_id)
      SELECT file_id FROM family))
ORDER BY file_id

-- name: applied_since
-- A correction relies on the records that it skipped, so those count too. So does an earlier file that
-- was retried since.
WHERE file_id <> %(file_id)s AND start_tick IS NOT NULL
  AND (coalesce(end_tick > %(start_tick)s, true)
       OR last_applied_tick > (SELECT first_applied_tick FROM ftran.file_request WHERE file_id = %(file_id)s))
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
       first_applied_tick = coalesce(first_applied_tick, CASE WHEN %(processed)s > 0 THEN nextval('ftran.file_tick') END),
       last_applied_tick = CASE WHEN %(processed)s > 0 THEN nextval('ftran.file_tick') ELSE last_applied_tick END,
       rows_inserted = rows_inserted + %(inserted)s, rows_changed = rows_changed + %(changed)s,
       rows_left = rows_left + %(left)s, rows_deleted = rows_deleted + %(deleted)s,
       untracked_writes = ftran.with_untracked_writes(untracked_writes)
 WHERE file_id = %(file_id)s
RETURNING failed

-- name: change_state
-- No file ends while a unit of it is left. One that has ended, as upload only, is never PENDING again.
-- One that never started has its place in the order from its first end, however often it fails again.
UPDATE ftran.file_request AS f
   SET state = %(state)s, {changes},
       status = CASE WHEN %(status)s = 'PENDING' AND ended_at IS NOT NULL THEN 'COMPLETE'
                     ELSE coalesce(%(status)s, status) END,
       ended_at = CASE WHEN %(ends)s THEN clock_timestamp() ELSE ended_at END,
       end_tick = CASE WHEN %(ends)s AND (start_tick IS NOT NULL OR end_tick IS NULL)
                       THEN nextval('ftran.file_tick') ELSE end_tick END
 WHERE file_id = %(file_id)s AND state = ANY(%(sources)s)
   AND NOT (%(ends)s AND EXISTS (SELECT FROM ftran.work_unit WHERE file_id = f.file_id))
RETURNING {columns}
