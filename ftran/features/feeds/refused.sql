-- name: outstanding
-- A later file takes its place if it has its bytes or its sequence number, or is a correction of it or of the
-- same file. A name shows that only where the type takes each name once, or the same person uploads it again.
-- The sender of a post was answered, and a zip that failed stands for its members.
WITH taken AS NOT MATERIALIZED (
    SELECT * FROM ftran.file_request WHERE layout IS NOT NULL AND state NOT IN ('FAILED', 'DECLINED'))
SELECT file_id, CASE WHEN sealed_at IS NOT NULL THEN sha256 END FROM ftran.file_request AS f
 WHERE state = 'FAILED' AND dismissed_at IS NULL AND feed IS DISTINCT FROM %(posts)s
   AND (%(allowed)s::text[] IS NULL OR request_type = ANY(%(allowed)s))
   AND (%(file_id)s::bigint IS NULL OR file_id = %(file_id)s)
   AND (total = 0 OR failed > 0)
   AND NOT EXISTS (SELECT FROM ftran.file_request WHERE file_id = f.member_of AND state = 'FAILED')
   AND NOT EXISTS (SELECT FROM taken WHERE corrects_file_id IN (f.file_id, f.corrects_file_id) AND file_id > f.file_id)
   AND NOT EXISTS (SELECT FROM taken WHERE sha256 = f.sha256 AND request_type = f.request_type AND file_id > f.file_id)
   AND NOT EXISTS (SELECT FROM taken WHERE request_type = f.request_type AND sequence = f.sequence
                                       AND feed = f.feed AND file_id > f.file_id)
   AND NOT EXISTS (SELECT FROM taken WHERE request_type = f.request_type AND plain_name = f.plain_name
                                       AND feed = f.feed AND file_id > f.file_id
                                       AND (request_type = ANY(%(named_once)s::text[]) OR f.uploaded AND actor = f.actor))
 ORDER BY file_id DESC

-- name: taken_since
SELECT f.file_id FROM unnest(%s::bigint[], %s::text[]) AS opened (file_id, sha256) JOIN ftran.file_request AS f USING (file_id)
 WHERE EXISTS (SELECT FROM ftran.file_request WHERE sha256 = opened.sha256 AND request_type = f.request_type
                  AND file_id > f.file_id AND layout IS NOT NULL AND state NOT IN ('FAILED', 'DECLINED'))

-- name: dismiss
UPDATE ftran.file_request SET dismissed_by = %(actor)s, dismissed_at = now()
 WHERE file_id = ANY(%(file_ids)s::bigint[]) AND state = 'FAILED' AND dismissed_at IS NULL

-- name: dismissed_by
SELECT dismissed_by FROM ftran.file_request WHERE file_id = %(file_id)s

-- name: kept_copy
-- One that was taken again and refused again lies in no archive, so its first coming has its bytes.
WHERE sha256 = ANY(%(sha256s)s::text[]) AND request_type = %(request_type)s AND feed = %(feed)s
  AND (archived_to IS NOT NULL OR uploaded AND purged_at IS NULL)
  AND NOT EXISTS (SELECT FROM ftran.file_request
                   WHERE sha256 = ANY(%(sha256s)s::text[]) AND request_type = %(request_type)s AND feed = %(feed)s
                     AND file_id > %(file_id)s AND layout IS NOT NULL)
ORDER BY file_id DESC LIMIT 1
