-- name: known_keys
-- A look-up for each, whatever the planner thinks of a table that has grown since it was analysed.
SELECT replace(k.key_hash::text, '-', ''), replace(k.content_hash::text, '-', ''), k.file_id, k.record_no
  FROM unnest(%(keys)s::uuid[]) AS wanted,
       LATERAL (SELECT * FROM ftran.ingest_key WHERE key_hash = wanted LIMIT 1) AS k
 WHERE ftran.require_erasure_key(%(erasure_keys)s::text[])

-- name: add_keys
INSERT INTO ftran.ingest_key
SELECT key_hash, content_hash, %(file_id)s, record_no
  FROM unnest(%(keys)s::uuid[], %(contents)s::uuid[], %(numbers)s::integer[]) AS new (key_hash, content_hash, record_no)

-- name: outcomes
-- One statement, so one snapshot. In a file that has ended, a record without a row here was PROCESSED.
SELECT file_id, 0, CASE state WHEN 'UNDONE' THEN state ELSE status END, error_code, error_message, NULL
  FROM ftran.file_request WHERE file_id = ANY(%(ids)s)
UNION ALL
SELECT file_id, record_no, status::text, error_field,
       CASE WHEN corrected_by IS NOT NULL
            THEN format('A record of file %%s has taken its place. Go by that one, and do not post this again.', corrected_by) END,
       CASE WHEN corrected_by IS NULL THEN errors::text END
  FROM ftran.file_request_detail
 WHERE file_id = ANY(%(ids)s) AND status <> 'PROCESSED'
UNION ALL
SELECT file_id, record_no, status::text, error_field, 'The cause has been purged.', NULL
  FROM ftran.ingest_purged_outcome WHERE file_id = ANY(%(ids)s)

-- name: left_by_undo
SELECT file_id, record_no, in_part FROM ftran.record_undo WHERE file_id = ANY(%(ids)s)
