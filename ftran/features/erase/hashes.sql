-- name: note_key
INSERT INTO ftran.erasure_key VALUES (%s) ON CONFLICT DO NOTHING

-- name: note_sealed
-- A file that was refused has no layout.
WITH due AS (SELECT file_id, member_of FROM ftran.file_request
              WHERE file_id = ANY(%s::bigint[]) OR erased_at IS NOT NULL OR purged_at IS NOT NULL OR layout IS NULL)
UPDATE ftran.file_request SET sealed_at = now()
 WHERE sealed_at IS NULL AND file_id IN (SELECT file_id FROM due UNION SELECT member_of FROM due)
RETURNING file_id

-- name: of_plain_runs
run_id IN (SELECT run_id FROM ftran.hash_run WHERE substring(bounds FOR length(%(mark)s)) <> convert_to(%(mark)s, 'UTF8'))

-- name: plain_blocks
file_id IN (SELECT file_id FROM ftran.file_request WHERE sealed_at IS NOT NULL)
AND substring(block FOR length(%(mark)s)) <> convert_to(%(mark)s, 'UTF8')

-- name: plain_keys
-- A post's own key has a hash of all its records, whichever files those are in.
is_sealed IS NOT TRUE AND (record_no = 0 OR file_id = ANY(%(ids)s::bigint[]))

-- name: quoted
SELECT (regexp_matches(error_message, '[0-9a-f]{32,}', 'g'))[1] FROM ftran.file_request WHERE error_code = 'CHECKSUM_FAILED'

-- name: without_bytes
(size_bytes > 0 AND NOT encrypted AND NOT EXISTS (SELECT FROM ftran.export_chunk AS c WHERE c.event_id = export_file.event_id))

-- name: receipts
SELECT event_id, facts ->> 'sha256' FROM ftran.outbox_event
 WHERE kind = 'receipt' AND file_id = ANY(%(ids)s::bigint[]) AND facts ->> 'sha256' IS NOT NULL

-- name: set_receipt
UPDATE ftran.outbox_event SET facts = replace(facts::text, %s, %s)::json WHERE event_id = %s

-- name: drop_repeats
-- They have a hash of each field. The file's next run works them out anew.
DELETE FROM ftran.record_repeat WHERE file_id = ANY(%s::bigint[])
