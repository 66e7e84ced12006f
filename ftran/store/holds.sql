-- name: hold
WITH held AS (
    UPDATE ftran.file_request
       SET status = 'HELD', error_code = 'HELD', error_message = %(message)s, error_hint = %(hint)s
     WHERE file_id = %(file_id)s AND status = %(status)s
    RETURNING file_id)
INSERT INTO ftran.file_hold (file_id, preview) SELECT file_id, %(preview)s FROM held
RETURNING hold_id

-- name: decide
WITH let_go AS (
    UPDATE ftran.file_request
       SET status = CASE WHEN ended_at IS NULL THEN 'PENDING' ELSE 'COMPLETE' END,
           error_code = NULL, error_message = NULL, error_hint = NULL
     WHERE file_id = %(file_id)s AND status = 'HELD'
    RETURNING file_id)
UPDATE ftran.file_hold SET decision = %(decision)s, decided_by = %(actor)s, decided_at = clock_timestamp()
 WHERE file_id = (SELECT file_id FROM let_go) AND decision IS NULL
RETURNING hold_id

-- name: of_file
SELECT * FROM ftran.file_hold WHERE file_id = %(file_id)s ORDER BY hold_id

-- name: held_file
SELECT file_id FROM ftran.file_request WHERE request_type = %(request_type)s AND status = 'HELD'
 ORDER BY file_id LIMIT 1

-- name: usual_count
-- The median of the feed's last ten files, once it has three. A file in no feed is set against the type's.
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY total)
  FROM (SELECT total FROM ftran.file_request
         WHERE request_type = %(request_type)s AND coalesce(feed = %(feed)s, %(feed)s IS NULL)
           AND status = 'COMPLETE' AND error_code IS NULL AND corrects_file_id IS NULL AND file_id < %(file_id)s
         ORDER BY file_id DESC LIMIT 10) AS latest
HAVING count(*) >= 3

-- name: looks_like_rejects
-- Only a workbook says that it is one. Rejects as large as a whole file count until the next file has come.
-- Those of a declined file are that file again.
SELECT FROM ftran.file_request AS source
 WHERE request_type = %(request_type)s AND rejects_written_at IS NOT NULL AND file_id < %(file_id)s
   AND error_code IS DISTINCT FROM 'DECLINED'
   AND %(total)s BETWEEN 1 AND total - processed
   AND (2 * %(total)s::bigint < total OR NOT EXISTS (
           SELECT FROM ftran.file_request
            WHERE request_type = %(request_type)s AND status = 'COMPLETE' AND file_id <> %(file_id)s
              AND accepted_at > source.rejects_written_at))
 LIMIT 1

-- name: stopped_snapshot
SELECT file_id FROM ftran.file_snapshot JOIN ftran.file_request USING (file_id)
 WHERE applied_at IS NULL AND request_type = %(request_type)s AND status = 'PENDING' AND processed > 0
   AND file_id <> %(file_id)s
 ORDER BY file_id LIMIT 1
