-- name: close_window
-- The earliest upload that waits opened the window. One statement, so a job has all its files or none.
WITH first AS (
    SELECT file_id, accepted_at + make_interval(secs => merge_seconds) AS closes_at
      FROM ftran.file_request
     WHERE request_type = %(request_type)s AND closed_at IS NULL AND status = 'PENDING'
       AND merge_seconds > 0 AND merged_into IS NULL
     ORDER BY file_id LIMIT 1)
UPDATE ftran.file_request AS f SET merged_into = first.file_id
  FROM first
 WHERE f.request_type = %(request_type)s AND f.closed_at IS NULL AND f.status = 'PENDING'
   AND f.merge_seconds > 0 AND f.merged_into IS NULL
   AND f.accepted_at <= first.closes_at AND first.closes_at <= now()

-- name: has_just_stopped
SELECT FROM ftran.batch_run
 WHERE batch_id = %(batch_id)s AND status = 'ERROR' AND ended_at > now() - make_interval(secs => %(seconds)s)

-- name: take_unreported
-- For each job that has ended, and each address: the files to report on.
WITH taken AS (
    UPDATE ftran.file_request AS f SET reported_at = now()
     WHERE email IS NOT NULL AND reported_at IS NULL AND ended_at IS NOT NULL
       AND NOT EXISTS (SELECT FROM ftran.file_request WHERE merged_into = f.merged_into AND ended_at IS NULL)
    RETURNING file_id, coalesce(merged_into, file_id) AS job_id, email)
SELECT job_id, email, array_agg(file_id ORDER BY file_id) FROM taken GROUP BY job_id, email ORDER BY job_id, email
