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
