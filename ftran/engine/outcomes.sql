-- name: replace
WITH pairs AS (DELETE FROM ftran.record_replacement WHERE file_id = %(file_id)s RETURNING *),
replaced AS (
    UPDATE ftran.file_request_detail AS d
       SET status = 'IGNORE', replaced_status = status, corrected_by = p.file_id, corrected_by_record = p.record_no
      FROM pairs AS p
     WHERE d.file_id = p.old_file_id AND d.record_no = p.old_record_no AND d.status <> 'PROCESSED'
       AND d.status IN ('ERROR', 'RETRYLIMITEXCEED', 'IGNORE') AND d.corrected_by IS NULL AND d.ignored_by IS NULL
    RETURNING d.file_id, d.record_no, d.replaced_status AS before, d.status AS after)
{conclude}

-- name: restore
-- Before records were tied, a correction replaced them all, and so may another that still stands.
WITH freed AS (
    SELECT file_id, record_no, coalesce(replaced_status, status) AS status FROM ftran.file_request_detail
     WHERE status <> 'PROCESSED' AND corrected_by = %(file_id)s
       AND file_id = ANY(ARRAY(SELECT other.file_id FROM ftran.file_request AS other JOIN ftran.file_request AS own USING (request_type)
                                WHERE own.file_id = %(file_id)s AND other.skipped > 0 AND other.purged_at IS NULL))
       AND (corrected_by_record IS NOT NULL OR NOT EXISTS (
               SELECT FROM ftran.file_request
                WHERE file_id = ANY(%(relatives)s::bigint[]) AND file_id > file_request_detail.file_id AND total > 0
                  AND kind = 'correction' AND undo_conflicts IS DISTINCT FROM 0))),
replaced AS (
    UPDATE ftran.file_request_detail AS d
       SET status = f.status, replaced_status = NULL, corrected_by = NULL, corrected_by_record = NULL
      FROM freed AS f WHERE d.file_id = f.file_id AND d.record_no = f.record_no AND d.status <> 'PROCESSED'
    RETURNING d.file_id, d.record_no, 'IGNORE'::ftran.record_status AS before, d.status AS after)
{conclude}

-- name: conclude
, audited AS (
    INSERT INTO ftran.file_request_audit (file_id, record_no, from_status, to_status, actor)
    SELECT *, %(actor)s FROM replaced WHERE %(actor)s::text IS NOT NULL AND before <> after)
UPDATE ftran.file_request AS f SET failed = failed + more, skipped = skipped - more
  FROM (SELECT file_id, sum((before = 'IGNORE')::integer - (after = 'IGNORE')::integer) AS more
          FROM replaced GROUP BY file_id) AS changes
 WHERE f.file_id = changes.file_id
