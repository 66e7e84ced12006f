-- name: start
INSERT INTO ftran.batch_run (request_type, parameters, actor)
VALUES (%(request_type)s, %(parameters)s, %(actor)s)
RETURNING batch_id

-- name: enter_feed
-- A batch gets its feed when it gets the turn, so any other of that feed that is RUNNING has died.
-- This one takes over its files, to report them, and says whether the last one stopped short.
WITH dead AS (
    UPDATE ftran.batch_run
       SET status = 'ERROR', error_code = 'INTERRUPTED', ended_at = now(),
           message = 'It stopped without ending. Batch ' || %(batch_id)s || ' took over.'
     WHERE request_type = %(request_type)s AND feed = %(feed)s AND status = 'RUNNING'
    RETURNING batch_id
), taken_over AS (
    UPDATE ftran.file_request SET batch_id = %(batch_id)s
     WHERE batch_id = ANY(ARRAY(SELECT batch_id FROM dead))
)
UPDATE ftran.batch_run SET feed = %(feed)s WHERE batch_id = %(batch_id)s
RETURNING EXISTS (SELECT FROM dead) OR coalesce((
    SELECT error_code = 'INTERRUPTED' FROM ftran.batch_run
     WHERE request_type = %(request_type)s AND feed = %(feed)s ORDER BY batch_id DESC LIMIT 1), false)

-- name: end
UPDATE ftran.batch_run
   SET status = %(status)s, error_code = %(code)s, message = %(message)s, ended_at = now()
 WHERE batch_id = %(batch_id)s AND status = 'RUNNING'
