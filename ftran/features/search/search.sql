-- name: add
-- One statement, and one value for all the pages, so that a small file hardly notices.
WITH noted AS (
    INSERT INTO ftran.search_file VALUES (%(file_id)s, %(fields)s, %(chosen_by)s)
        ON CONFLICT (file_id) DO UPDATE SET fields = excluded.fields, chosen_by = excluded.chosen_by)
INSERT INTO ftran.search_page
SELECT page_no, %(file_id)s, substring(%(entries)b::bytea FROM (last - size) * 8 + 1 FOR size * 8)
  FROM unnest(%(pages)s::smallint[], %(sizes)s::integer[], %(ends)s::integer[]) AS pages (page_no, size, last)

-- name: drop
WITH noted AS (DELETE FROM ftran.search_file WHERE file_id = %(file_id)s)
DELETE FROM ftran.search_page
 WHERE page_no = ANY(ARRAY(SELECT generate_series(1, %(last_page)s)::smallint)) AND file_id = %(file_id)s

-- name: pages
SELECT ctid::text, entries FROM ftran.search_page
 WHERE page_no = ANY(ARRAY(SELECT generate_series(1, %(last_page)s)::smallint)) AND file_id = %(file_id)s

-- name: set_page
UPDATE ftran.search_page SET entries = %b WHERE ctid = %s::tid

-- name: look_up
SELECT file_id, entries FROM ftran.search_page
 WHERE page_no = ANY(%(pages)s::smallint[]) AND position(%(hash)b::bytea IN entries) > 0

-- name: kept
-- The files with records, in groups that are indexed alike. `fields` is null for those that are not.
SELECT request_type, fields, chosen_by, string_agg(file_id::text, ',')
  FROM ftran.file_request LEFT JOIN ftran.search_file USING (file_id)
 WHERE total > 0 AND purged_at IS NULL AND (%(request_types)s::text[] IS NULL OR request_type = ANY(%(request_types)s))
   AND accepted_at >= coalesce(%(since)s::timestamptz, '-infinity')
   AND accepted_at < coalesce(%(before)s::timestamptz, 'infinity')
 GROUP BY 1, 2, 3

-- name: purged_ids
SELECT DISTINCT request_type, ids_by FROM ftran.file_request
 WHERE purged_at IS NOT NULL AND ids_by NOT LIKE '%%,%%'
   AND (%(request_types)s::text[] IS NULL OR request_type = ANY(%(request_types)s))

-- name: purged_blocks
SELECT block_id, file_id FROM ftran.record_ids JOIN ftran.file_request USING (file_id)
 WHERE block_id = ANY(%(blocks)s::integer[]) AND purged_at IS NOT NULL
   AND accepted_at >= coalesce(%(since)s::timestamptz, '-infinity')
   AND accepted_at < coalesce(%(before)s::timestamptz, 'infinity')
 ORDER BY file_id DESC

-- name: purged_files
SELECT count(*) FROM ftran.file_request
 WHERE total > 0 AND purged_at IS NOT NULL AND (%(request_types)s::text[] IS NULL OR request_type = ANY(%(request_types)s))
   AND accepted_at >= coalesce(%(since)s::timestamptz, '-infinity')
   AND accepted_at < coalesce(%(before)s::timestamptz, 'infinity')

-- name: left_by_undo
SELECT record_no FROM ftran.record_undo WHERE file_id = %s
