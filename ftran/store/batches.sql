-- name: start
INSERT INTO ftran.batch_run (request_type, parameters, actor)
VALUES (%(request_type)s, %(parameters)s, %(actor)s)
RETURNING batch_id

-- name: enter_feed
-- A batch gets its feed when it gets the type lock, so any other of that feed that is RUNNING has died.
-- This one takes over the files of one that died or was interrupted, to report them, and says if any did.
WITH dead AS (
    UPDATE ftran.batch_run
       SET status = 'ERROR', error_code = 'INTERRUPTED', ended_at = now(),
           message = 'It stopped without ending. Batch ' || %(batch_id)s || ' took over.'
     WHERE request_type = %(request_type)s AND feed = %(feed)s AND status = 'RUNNING'
    RETURNING batch_id
), stopped_short AS (
    SELECT batch_id FROM dead
    UNION ALL
    SELECT batch_id
      FROM (SELECT batch_id, error_code FROM ftran.batch_run
             WHERE request_type = %(request_type)s AND feed = %(feed)s
             ORDER BY batch_id DESC LIMIT 1) AS last
     WHERE error_code = 'INTERRUPTED'
), taken_over AS (
    UPDATE ftran.file_request SET batch_id = %(batch_id)s
     WHERE batch_id = ANY(ARRAY(SELECT batch_id FROM stopped_short))
)
UPDATE ftran.batch_run SET feed = %(feed)s WHERE batch_id = %(batch_id)s
RETURNING EXISTS (SELECT FROM stopped_short)

-- name: end
UPDATE ftran.batch_run
   SET status = %(status)s, error_code = %(code)s, message = %(message)s, ended_at = now()
 WHERE batch_id = %(batch_id)s AND status = 'RUNNING'
