-- name: window
-- {narrow} lets the planner use the index of the records that are not PROCESSED.
file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s
AND status = ANY(%(statuses)s::ftran.record_status[]) {narrow}

-- name: columns
record_no, line, status::text, retry_count, corrected_by, ignored_by,
error_field, error_message, errors::text, request, as_written

-- name: mark
-- A change of status names the status that it expects, so a second one changes nothing.
WITH marked AS (
    UPDATE ftran.file_request_detail
       SET status = %(to)s, ignored_by = %(ignored_by)s,
           retry_count = CASE WHEN status = 'RETRYLIMITEXCEED' AND %(to)s::ftran.record_status = 'RETRY'
                              THEN 0 ELSE retry_count END
     WHERE file_id = %(file_id)s AND status = %(from)s AND status <> 'PROCESSED' AND corrected_by IS NULL
       AND (%(records)s::integer[] IS NULL OR record_no = ANY(%(records)s))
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

-- name: has_untried
SELECT FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = 'PENDING' AND errors IS NULL LIMIT 1

-- name: summarize
-- Autovacuum does this too. Until one has, a look-up reads all the new rows.
DO $$ BEGIN
    PERFORM set_config('lock_timeout', '50ms', true);
    PERFORM brin_summarize_new_values('ftran.file_request_detail_ranges');
EXCEPTION WHEN lock_not_available OR insufficient_privilege OR object_not_in_prerequisite_state THEN NULL;
END $$

-- name: count_outstanding
SELECT count(*) FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = ANY(%(statuses)s::ftran.record_status[])
   AND corrected_by IS NULL AND ignored_by IS NULL
