-- name: window
-- {narrow} lets the planner use the index of the records that are not PROCESSED.
file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s
AND status = ANY(%(statuses)s::ftran.record_status[]) {narrow}

-- name: only
-- The sum keeps it from the block-range index, which would be searched anew for each number.
record_no + 0 = ANY(%(only)s::integer[])

-- name: containing
(strpos(request, %(containing)s) > 0 OR strpos(as_written, %(containing)s) > 0)

-- name: columns
record_no, line, status::text, retry_count, corrected_by, ignored_by,
error_field, error_message, errors::text, request, as_written, looked_up

-- name: mark
-- A change of status names the status that it expects, so a second one changes nothing.
WITH marked AS (
    UPDATE ftran.file_request_detail
       SET status = %(to)s, ignored_by = %(ignored_by)s,
           retry_count = CASE WHEN status = 'RETRYLIMITEXCEED' AND %(to)s::ftran.record_status = 'RETRY'
                              THEN 0 ELSE retry_count END
     WHERE file_id = %(file_id)s AND status = %(from)s AND status <> 'PROCESSED' AND corrected_by IS NULL
       AND (%(records)s::integer[] IS NULL OR record_no = ANY(%(records)s))
       AND NOT EXISTS (SELECT FROM ftran.erased_records WHERE file_id = %(file_id)s AND records @> record_no)
    RETURNING record_no
), audited AS (
    INSERT INTO ftran.file_request_audit (file_id, record_no, from_status, to_status, actor)
    SELECT %(file_id)s, record_no, %(from)s, %(to)s, %(actor)s FROM marked
     WHERE %(actor)s::text IS NOT NULL AND %(from)s::ftran.record_status <> %(to)s
)
SELECT count(*) FROM marked

-- name: note_retry
INSERT INTO ftran.record_retry (file_id, record_no, forced)
SELECT file_id, record_no, %(forced)s OR coalesce(errors -> 0 ->> 'code' = ANY(%(causes)s::text[]), false)
  FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status = %(from)s AND status <> 'PROCESSED' AND corrected_by IS NULL
   AND (%(records)s::integer[] IS NULL OR record_no = ANY(%(records)s))
    ON CONFLICT (file_id, record_no) DO UPDATE SET forced = excluded.forced

-- name: numbers
SELECT string_agg(record_no::text, ',') FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = ANY(%(statuses)s::ftran.record_status[])
   AND record_no BETWEEN %(first)s AND %(last)s

-- name: lines_of
SELECT record_no, line FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s AND record_no = ANY(%(records)s::integer[])

-- name: has_untried
SELECT FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = 'PENDING' AND errors IS NULL LIMIT 1

-- name: lines_at
SELECT wanted.file_id, wanted.record_no, d.line
  FROM unnest(%(file_ids)s::bigint[], %(records)s::integer[]) AS wanted (file_id, record_no),
       LATERAL (SELECT line FROM ftran.file_request_detail
                 WHERE file_id = wanted.file_id AND record_no = wanted.record_no LIMIT 1) AS d

-- name: summarize
-- Autovacuum does this too. Until one has, a look-up reads all the new rows.
DO $$ DECLARE usual text := current_setting('lock_timeout'); BEGIN
    PERFORM set_config('lock_timeout', '50ms', true);
    PERFORM brin_summarize_new_values('ftran.file_request_detail_ranges');
    PERFORM set_config('lock_timeout', usual, true);
EXCEPTION WHEN lock_not_available OR insufficient_privilege OR object_not_in_prerequisite_state THEN NULL;
END $$

-- name: count_outstanding
SELECT count(*) FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = ANY(%(statuses)s::ftran.record_status[])
   AND corrected_by IS NULL AND ignored_by IS NULL

-- name: with_units
SELECT ARRAY(SELECT DISTINCT file_id FROM ftran.work_unit WHERE file_id IN (SELECT file_id FROM {source}))::text

-- name: find
-- `fate` is applied, partly undone, undone, waiting, skipped, replaced, ignored or outstanding. Or it is
-- copy, for one that was skipped for another's sake, and so says nothing of its own.
-- Without a row in the index, a record is PROCESSED, unless its file has units: then it may be in one.
CREATE TEMP TABLE {into} AS
SELECT s.*, f.start_tick, f.purged_at IS NOT NULL AS is_purged, d.status, d.corrected_by, d.corrected_by_record,
       CASE WHEN d.status IN ('PENDING', 'RETRY') THEN 'waiting'
            WHEN d.status = 'SKIPPED' THEN
                CASE WHEN f.undo_conflicts = 0 THEN 'undone'
                     WHEN f.kind = 'correction' OR d.errors -> 0 ->> 'code' = 'ALREADY_APPLIED' THEN 'copy'
                     ELSE 'skipped' END
            WHEN d.corrected_by IS NOT NULL THEN 'replaced'
            WHEN d.ignored_by IS NOT NULL THEN 'ignored'
            WHEN d.status IS NOT NULL THEN 'outstanding'
            WHEN s.file_id = ANY('{with_units}'::bigint[]) AND done.file_id IS NULL THEN 'waiting'
            WHEN f.undo_conflicts IS NULL THEN 'applied'
            WHEN f.undo_conflicts > 0 AND EXISTS (
                SELECT FROM ftran.record_undo WHERE file_id = s.file_id AND record_no IN (0, s.record_no)
            ) THEN 'partly undone'
            ELSE 'undone' END AS fate
  FROM {source} AS s
  JOIN ftran.file_request AS f ON f.file_id = s.file_id
  LEFT JOIN ftran.file_request_detail AS d
         ON d.file_id = s.file_id AND d.record_no = s.record_no AND d.status <> 'PROCESSED'
  LEFT JOIN (SELECT file_id, record_no FROM ftran.file_request_detail
              WHERE file_id = ANY('{with_units}'::bigint[]) AND status = 'PROCESSED'
                AND cardinality('{with_units}'::bigint[]) > 0) AS done
         ON done.file_id = s.file_id AND done.record_no = s.record_no
