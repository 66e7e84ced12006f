-- name: watch
INSERT INTO ftran.watched_file (file_id, folder, file_name, to_remove)
VALUES (%(file_id)s, %(folder)s, %(name)s, %(to_remove)s)
    ON CONFLICT (file_id) DO UPDATE
   SET folder = excluded.folder, file_name = excluded.file_name, to_remove = excluded.to_remove, has_grown = false

-- name: due
-- The latest files at every look, and the others less often as they age.
WITH own AS (
    SELECT w.*, row_number() OVER (ORDER BY w.file_id DESC) AS place
      FROM ftran.watched_file AS w JOIN ftran.file_request AS f USING (file_id)
     WHERE f.request_type = %(request_type)s AND f.feed = %(feed)s AND f.closed_at IS NOT NULL
), put_off AS (
    UPDATE ftran.watched_file SET look_at = now() + least(now() - since, interval '1 hour')
     WHERE file_id IN (SELECT file_id FROM own WHERE look_at <= now())
)
SELECT w.file_id, w.folder, w.file_name, to_remove, has_grown, since <= now() - interval '1 day', f.size_bytes
  FROM own AS w JOIN ftran.file_request AS f USING (file_id)
 WHERE place <= %(latest)s OR look_at <= now() OR has_grown ORDER BY w.file_id

-- name: place
SELECT folder, file_name FROM ftran.watched_file WHERE file_id = %(file_id)s

-- name: note_growth
UPDATE ftran.watched_file SET has_grown = true WHERE file_id = %(file_id)s

-- name: may_have_become
-- The files that a new one in a drop folder may be, with more at their end.
SELECT file_id FROM ftran.watched_file WHERE folder = %(folder)s AND file_name = %(name)s
UNION
SELECT file_id FROM ftran.watched_file AS w JOIN ftran.file_request AS f USING (file_id)
 WHERE has_grown AND f.origin = %(folder)s AND f.file_name = %(name)s
 ORDER BY file_id DESC

-- name: end
DELETE FROM ftran.watched_file WHERE file_id = %(file_id)s

-- name: end_earlier
DELETE FROM ftran.watched_file WHERE folder = %(folder)s AND file_name = %(name)s AND file_id < %(file_id)s
