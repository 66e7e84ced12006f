-- name: closed_window
-- The earliest upload that waits opened the window.
WHERE request_type = %(request_type)s AND closed_at IS NULL AND state = 'INIT'
  AND accepted_at <= (SELECT closes_at
                        FROM (SELECT accepted_at + make_interval(secs => merge_seconds) AS closes_at
                                FROM ftran.file_request
                               WHERE request_type = %(request_type)s AND closed_at IS NULL AND state = 'INIT'
                               ORDER BY file_id LIMIT 1) AS first
                       WHERE closes_at <= now())
ORDER BY file_id FOR NO KEY UPDATE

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
