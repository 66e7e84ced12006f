-- name: hold
INSERT INTO ftran.file_hold (file_id, reason, preview) VALUES (%(file_id)s, %(reason)s, %(preview)s) RETURNING hold_id

-- name: decide
UPDATE ftran.file_hold
   SET decision = %(decision)s, decided_by = %(actor)s, decided_at = clock_timestamp(),
       choice = %(choice)s, in_background = %(in_background)s
 WHERE file_id = %(file_id)s AND decision IS NULL

-- name: for_background
-- Not an upload, whose own line takes it; nor a file that has stopped for a cause that needs a person.
-- A member is applied with its zip.
SELECT DISTINCT ON (1) coalesce((SELECT request_type FROM ftran.file_request WHERE file_id = f.member_of), request_type),
       file_id
  FROM ftran.file_request AS f
 WHERE (state = 'APPROVED' OR (closed_at IS NULL AND state <> 'HELD'))
   AND (closed_at IS NOT NULL OR feed IS DISTINCT FROM %(uploads)s)
   AND (state <> 'STOPPED' OR error_code IN ('INTERRUPTED', 'SETUP_FAULT', 'FEED_BLOCKED'))
   AND (SELECT in_background FROM ftran.file_hold WHERE file_id = f.file_id ORDER BY hold_id DESC LIMIT 1)
 ORDER BY 1, 2

-- name: of_file
SELECT * FROM ftran.file_hold WHERE file_id = %(file_id)s ORDER BY hold_id

-- name: held_file
-- A zip's feed waits for its held member.
SELECT file_id FROM ftran.file_request AS f WHERE status = 'HELD'
   AND (request_type = %(request_type)s AND (error_code = 'HELD' OR feed IS NOT DISTINCT FROM %(feed)s)
        OR (SELECT request_type = %(request_type)s AND feed IS NOT DISTINCT FROM %(feed)s AND closed_at IS NULL
              FROM ftran.file_request WHERE file_id = f.member_of))
 ORDER BY file_id LIMIT 1

-- name: usual_count
-- The median of the feed's last ten files, once it has three. A file in no feed is set against the type's.
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY total)
  FROM (SELECT total FROM ftran.file_request
         WHERE request_type = %(request_type)s AND coalesce(feed = %(feed)s, %(feed)s IS NULL)
           AND status = 'COMPLETE' AND error_code IS NULL AND corrects_file_id IS NULL AND file_id < %(file_id)s
         ORDER BY file_id DESC LIMIT 10) AS latest
HAVING count(*) >= 3
