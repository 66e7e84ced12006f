-- name: begin
INSERT INTO ftran.file_task (file_id, action, actor, pid, stood)
SELECT file_id, %(action)s, %(actor)s, pg_backend_pid(), concat_ws(' ', state, processed, failed, skipped)
  FROM ftran.file_request WHERE file_id = %(file_id)s
    ON CONFLICT (file_id) DO UPDATE
   SET action = excluded.action, actor = excluded.actor, pid = excluded.pid, started_at = now(),
       stood = excluded.stood, error_code = NULL, error_message = NULL, error_hint = NULL

-- name: fail
UPDATE ftran.file_task AS t
   SET error_code = %(code)s, error_message = %(message)s, error_hint = %(hint)s,
       stood = concat_ws(' ', state, processed, failed, skipped)
  FROM ftran.file_request AS f WHERE t.file_id = %(file_id)s AND f.file_id = t.file_id

-- name: forget
DELETE FROM ftran.file_task WHERE file_id = %(file_id)s

-- name: forget_failed
DELETE FROM ftran.file_task WHERE file_id = %(file_id)s AND error_code IS NOT NULL

-- name: last
-- A task's session holds the type lock for as long as it runs, in whichever portal.
SELECT action, t.actor, t.started_at, is_running, t.error_code, t.error_message, t.error_hint
  FROM ftran.file_task AS t JOIN ftran.file_request AS f USING (file_id),
       LATERAL (SELECT t.error_code IS NULL AND (%(was_at_work)s OR EXISTS (
                    SELECT FROM pg_catalog.pg_locks WHERE pid = t.pid AND locktype = 'advisory'))) AS now (is_running)
 WHERE file_id = %(file_id)s AND (is_running OR stood = concat_ws(' ', state, processed, failed, skipped))
