-- name: is_same_file
SELECT FROM ftran.file_request WHERE file_id = %(file_id)s AND accepted_at = %(accepted_at)s::timestamptz

-- name: unapplied
SELECT %(applied)s::int4multirange - coalesce(range_agg(int4range(record_no, record_no, '[]')), '{}')
  FROM ftran.file_request_detail WHERE file_id = %(file_id)s AND status = 'PROCESSED'

-- name: has_rows_among
SELECT FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND record_no <@ %(records)s::int4multirange LIMIT 1

-- name: set_waiting
-- Those that are not wanted must hold back none that is.
UPDATE ftran.file_request_detail
   SET status = CASE WHEN NOT record_no <@ %(records)s::int4multirange THEN 'IGNORE'
                     WHEN status IN ('PENDING', 'RETRY') THEN status ELSE %(status)s::ftran.record_status END,
       ignored_by = NULL, corrected_by = NULL, corrected_by_record = NULL, replaced_status = NULL
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED'
   AND (status IN ('PENDING', 'INPROGRESS', 'RETRY') OR record_no <@ %(records)s::int4multirange)

-- name: recount
UPDATE ftran.file_request
   SET (failed, skipped) = (
       SELECT count(*) FILTER (WHERE status IN ('ERROR', 'RETRYLIMITEXCEED')),
              count(*) FILTER (WHERE status IN ('SKIPPED', 'IGNORE'))
         FROM ftran.file_request_detail WHERE file_id = %(file_id)s AND status <> 'PROCESSED')
 WHERE file_id = %(file_id)s

-- name: ties
WITH gone AS (DELETE FROM ftran.record_tie WHERE file_id = %(file_id)s RETURNING 1)
INSERT INTO ftran.record_tie
SELECT %(file_id)s, number, root_file_id, number + shift, equals_file_id
  FROM (SELECT count(*) FROM gone) AS first,
       json_to_recordset(%(ties)s::json)
           AS ties (root_file_id bigint, shift integer, equals_file_id bigint, records int4multirange),
       unnest(records) AS span, generate_series(lower(span), upper(span) - 1) AS number

-- name: retries
INSERT INTO ftran.record_retry
SELECT %(file_id)s, number, forced, post_key
  FROM json_to_recordset(%(retries)s::json) AS retries (forced boolean, post_key text, records int4multirange),
       unnest(records) AS span, generate_series(lower(span), upper(span) - 1) AS number
    ON CONFLICT (file_id, record_no) DO UPDATE SET forced = excluded.forced, post_key = excluded.post_key

-- name: ingest_keys
INSERT INTO ftran.ingest_key SELECT * FROM json_populate_recordset(NULL::ftran.ingest_key, %(ingest_keys)s::json)
    ON CONFLICT DO NOTHING

-- name: decide_holds
UPDATE ftran.file_hold AS h
   SET (decision, decided_by, decided_at, choice, in_background)
       = (m.decision, m.decided_by, m.decided_at, m.choice, m.in_background)
  FROM json_populate_recordset(NULL::ftran.file_hold, %(holds)s::json) AS m
 WHERE h.file_id = %(file_id)s AND h.held_at = m.held_at

-- name: add_holds
INSERT INTO ftran.file_hold (file_id, held_at, preview, decision, decided_by, decided_at, reason, choice, in_background)
SELECT file_id, held_at, preview, decision, decided_by, decided_at, reason, choice, in_background
  FROM json_populate_recordset(NULL::ftran.file_hold, %(holds)s::json) AS m
 WHERE NOT EXISTS (SELECT FROM ftran.file_hold WHERE file_id = %(file_id)s AND held_at = m.held_at)
 ORDER BY hold_id

-- name: marks
INSERT INTO ftran.record_mark
SELECT * FROM json_populate_recordset(NULL::ftran.record_mark, coalesce(nullif(%(marks)s, 'null'), '[]')::json) AS m
 WHERE NOT EXISTS (SELECT FROM ftran.record_mark
                    WHERE file_id = %(file_id)s AND (actor, to_status, records) = (m.actor, m.to_status, m.records)
                      AND (marked_at IS NOT DISTINCT FROM m.marked_at OR EXISTS (
                           SELECT FROM ftran.erased_records AS e WHERE e.file_id = m.file_id AND e.records @> m.records)))

-- name: rows
-- A row that has the right cause keeps it, with the value that it quotes.
WITH stood AS (
    SELECT g.*, number, coalesce(message, 'had this cause before the database was restored') AS words
      FROM json_to_recordset(%(others)s::json) AS g (
               status ftran.record_status, retry_count integer, ignored_by text, corrected_by bigint, shift integer,
               replaced_status ftran.record_status, error_field text, code text, message text, records int4multirange),
           unnest(records) AS span, generate_series(lower(span), upper(span) - 1) AS number)
UPDATE ftran.file_request_detail AS d
   SET (status, retry_count, ignored_by, corrected_by, corrected_by_record, replaced_status, error_field)
       = (s.status, s.retry_count, s.ignored_by, s.corrected_by, number + shift, s.replaced_status, s.error_field),
       error_message = CASE WHEN d.errors -> 0 ->> 'code' = code THEN d.error_message
                            WHEN code IS NOT NULL THEN concat_ws(': ', s.error_field, words) END,
       errors = CASE WHEN d.errors -> 0 ->> 'code' = code THEN d.errors
                     WHEN code IS NOT NULL THEN json_build_array(json_build_object(
                         'field', s.error_field, 'code', code, 'message', words, 'value', NULL, 'detail', NULL)) END
  FROM stood AS s WHERE d.file_id = %(file_id)s AND d.status <> 'PROCESSED' AND d.record_no = number

-- name: has_ended_missing
SELECT FROM ftran.file_snapshot WHERE file_id = %s AND applied_at IS NOT NULL

-- name: skip_past
SELECT setval(sequence, last)
  FROM (VALUES (pg_get_serial_sequence('ftran.file_request', 'file_id')::regclass, %(file_id)s::bigint),
               ('ftran.file_tick', %(place)s)) AS counters (sequence, last)
 WHERE last > coalesce(pg_sequence_last_value(sequence), 0)

-- name: queued
SELECT entry FROM ftran.journal_queue WHERE file_id IS NULL ORDER BY place
