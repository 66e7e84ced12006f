-- Templates, jobs and their errors, as views of the engine's tables. Safe to run again.
-- A template is a request type whose code starts with BLK_.

CREATE OR REPLACE VIEW mdm.bbu_template_info AS
SELECT request_type AS bbu_template_type,
       request_type || '.xlsx' AS template_name,
       description AS template_description,
       column_names AS template_header
  FROM ftran.request_type
 WHERE starts_with(request_type, 'BLK_');

-- A failed record stays here after it is corrected or given up. Here too is a row that its template found
-- to be a duplicate, though that is SKIPPED and does not count as failed. So is an applied row while a
-- subscriber has not got its changes.
CREATE OR REPLACE VIEW mdm.bbu_error_history AS
SELECT r.file_id * 10000000000 + r.record_no AS bbu_error_history_id,
       r.file_id AS bbu_id,
       f.request_type AS bbu_template_type,
       r.request ->> 'sequence_number' AS bbu_record_sequence_number,
       r.request AS bbu_record,
       r.error_field,
       r.errors::jsonb AS error_details
  FROM ftran.file_request_record AS r
  JOIN ftran.file_request AS f USING (file_id)
 WHERE starts_with(f.request_type, 'BLK_') AND r.status <> 'PROCESSED'
   AND r.errors IS NOT NULL
   AND (r.status IN ('ERROR', 'RETRYLIMITEXCEED', 'IGNORE')
        OR r.status = 'SKIPPED' AND r.errors -> 0 ->> 'detail' IS NOT NULL)
 UNION ALL
SELECT u.file_id * 10000000000 + coalesce(u.record_no, 0), u.file_id, f.request_type,
       r.request ->> 'sequence_number', r.request, NULL, u.causes
  FROM (SELECT file_id, record_no,
               jsonb_agg(jsonb_build_object('code', 'NOT_PUBLISHED', 'state', state,
                                            'message', 'was applied, but not published to ' || subscriber)) AS causes
          FROM ftran.unpublished_record GROUP BY file_id, record_no) AS u
  JOIN ftran.file_request AS f USING (file_id)
  LEFT JOIN ftran.file_request_record AS r USING (file_id, record_no)
 WHERE starts_with(f.request_type, 'BLK_');

CREATE OR REPLACE VIEW mdm.bbu_history AS
SELECT j.file_id AS bbu_id,
       j.request_type AS bbu_template_type,
       j.actor AS uploaded_by,
       CASE WHEN j.state IN ('INIT', 'READY', 'HELD') THEN 'UPLOADED'
            WHEN j.state = 'RUNNING' THEN 'IN-PROGRESS'
            WHEN j.state = 'COMPLETE' THEN 'COMPLETED'
            WHEN j.state IN ('STOPPED', 'CANCELLED') THEN 'IN-COMPLETED'
            ELSE 'FAILED' END AS status,
       f.total AS total_records,
       f.failed + CASE WHEN f.skipped = 0 THEN 0 ELSE
           (SELECT count(*) FROM ftran.file_request_detail AS d
             WHERE d.file_id = f.file_id AND d.status <> 'PROCESSED' AND d.status = 'IGNORE' AND d.errors IS NOT NULL)
       END AS failed_records,
       j.started_at AS job_start_time,
       j.ended_at AS job_end_time,
       j.ticket AS snow_ticket_id,
       nullif(concat_ws('; ',
           CASE WHEN j.state IN ('INIT', 'READY') AND f.merge_seconds > 0 OR j.state = 'HELD' THEN j.state END,
           CASE WHEN j.merged_into = j.file_id THEN 'Merging Parent' ELSE 'merged with ' || j.merged_into END,
           'corrects ' || f.corrects_file_id,
           (SELECT string_agg(DISTINCT 'not published to ' || subscriber, '; ')
              FROM ftran.unpublished_delivery WHERE file_id = f.file_id),
           j.cause), '') AS status_details
  FROM ftran.job AS j
  JOIN ftran.file_request AS f USING (file_id)
 WHERE starts_with(j.request_type, 'BLK_');
