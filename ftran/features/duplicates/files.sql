-- name: undigested
-- A purged one whose archived copy could not be read has a sample of none.
WHERE request_type = %(request_type)s AND compared_by IS NULL AND total > 0
  AND (purged_at IS NULL OR (sampled IS NULL AND processed > 0)) AND feed IS DISTINCT FROM 'ingest'
ORDER BY file_id

-- name: types_undigested
SELECT DISTINCT request_type FROM ftran.file_request WHERE compared_by IS NULL AND total > 0

-- name: claim_undigested
SELECT FROM ftran.file_request WHERE file_id = %s AND compared_by IS NULL AND purged_at IS NULL FOR NO KEY UPDATE

-- name: any_undigested
SELECT FROM ftran.file_request
 WHERE request_type = %(request_type)s AND compared_by IS NULL AND total > 0 AND total = %(total)s LIMIT 1

-- name: note_wrapped
UPDATE ftran.file_request SET layout = jsonb_set(layout, '{dialect,wrapped}', '"some"')
 WHERE file_id = %s AND layout #>> '{dialect,formulas}' = 'kept'

-- name: any_wrapped
SELECT FROM ftran.file_request WHERE request_type = %s AND layout -> 'dialect' ? 'wrapped' LIMIT 1

-- name: drop_digests
DELETE FROM ftran.record_digests WHERE file_id = %s

-- name: of_other_fields
-- The latest file of each, by one step in the index for each set of fields.
WHERE file_id = ANY(ARRAY(
      WITH RECURSIVE started AS NOT MATERIALIZED (
               SELECT compared_by, file_id FROM ftran.file_request
                WHERE request_type = %(request_type)s AND compared_by IS NOT NULL AND start_tick IS NOT NULL
                  AND feed IS DISTINCT FROM 'ingest'),
           latest AS (
               (TABLE started ORDER BY compared_by DESC, file_id DESC LIMIT 1)
                UNION ALL
               SELECT next.* FROM latest, LATERAL (
                   SELECT * FROM started WHERE compared_by < latest.compared_by
                    ORDER BY compared_by DESC, file_id DESC LIMIT 1) AS next)
      SELECT file_id FROM latest WHERE compared_by <> %(compared_by)s))

-- name: last_hundred
SELECT file_id FROM ftran.file_request WHERE request_type = %s AND start_tick IS NOT NULL
 ORDER BY start_tick DESC LIMIT 100

-- name: purged_without_ids
-- Two ranges, since an index cannot look for what differs.
SELECT file_id FROM ftran.file_request
 WHERE request_type = %(request_type)s AND purged_at IS NOT NULL AND sample_no IS NOT NULL
   AND (ids_indexed_by < %(ids_by)s OR ids_indexed_by > %(ids_by)s)
   AND coalesce(accepted_at >= %(accepted_at)s - make_interval(days => %(days)s::integer), true)

-- name: taken
WHERE request_type = %(request_type)s AND {alike} AND file_id <> %(file_id)s AND NOT is_empty
  AND (status IN ('COMPLETE', 'PENDING', 'HELD') OR processed + pending > 0) AND undo_conflicts IS DISTINCT FROM 0
ORDER BY file_id

-- name: same_name
plain_name = %(plain_name)s AND feed = %(feed)s

-- name: same_sequence
sequence = %(sequence)s AND feed = %(feed)s AND {since_restart}

-- name: same_key
file_key = %(file_key)s AND feed = %(feed)s

-- name: same_content
-- The same bytes are the same records, whatever the request type has made of them.
(records_sha256 = ANY(%(hashes)s::text[]) OR (sha256 = ANY(%(sha256s)s::text[]) AND total > 0))
AND ftran.require_erasure_key(%(keys)s::text[])
AND coalesce(sequence = %(sequence)s, true) AND feed IS DISTINCT FROM 'ingest'

-- name: unsampled
WHERE request_type = %(request_type)s AND sampled IS DISTINCT FROM total - failed - skipped AND purged_at IS NULL
  AND feed IS DISTINCT FROM 'ingest' AND start_tick IS NOT NULL AND total > 0
  AND compared_by IS NOT NULL AND file_id = coalesce(%(file_id)s, file_id)

-- name: note_sample
UPDATE ftran.file_request SET sample_no = nextval('ftran.hash_target'), sampled = %(sampled)s
 WHERE file_id = %(file_id)s
RETURNING sample_no, (SELECT sample_no IS NULL FROM ftran.file_request WHERE file_id = %(file_id)s)

-- name: sampled
SELECT sample_no, file_id FROM ftran.file_request WHERE sample_no = ANY(%s::integer[])

-- name: has_index
SELECT FROM ftran.hash_run WHERE scope = %s LIMIT 1

-- name: ids_not_indexed
-- Two ranges, since an index cannot look for what differs.
WHERE request_type = %(request_type)s AND start_tick IS NOT NULL AND purged_at IS NULL
  AND (ids_indexed_by < %(ids_by)s OR ids_indexed_by > %(ids_by)s)
ORDER BY file_id

-- name: are_ids_indexed
SELECT FROM ftran.file_request WHERE file_id = %s AND ids_by IS NOT DISTINCT FROM nullif(ids_indexed_by, '')

-- name: id_blocks
SELECT block_id, file_id FROM ftran.record_ids JOIN ftran.file_request USING (file_id)
 WHERE block_id = ANY(%(blocks)s::integer[]) AND file_id <> %(file_id)s AND coalesce(accepted_at >= %(since)s, true)

-- name: not_applied
-- What a purge keeps of them: that a person gave one up, or that an endpoint may have it.
SELECT record_no, CASE WHEN corrected_by IS NOT NULL THEN NULL WHEN ignored_by IS NOT NULL THEN 'ignored'
                       WHEN %(posts)s AND status IN ('IGNORE', 'RETRYLIMITEXCEED') THEN 'outstanding' END
  FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND record_no BETWEEN %(first)s AND %(last)s

-- name: overtaken_by
-- The highest that the feed has applied since its sequence last began anew, if that is above this file's.
WHERE request_type = %(request_type)s AND feed = %(feed)s AND kind = 'regular'
  AND sequence_number > (SELECT sequence_number FROM ftran.file_request WHERE file_id = %(file_id)s)
  AND (status = 'COMPLETE' OR processed + pending > 0) AND undo_conflicts IS DISTINCT FROM 0
  AND start_tick IS NOT NULL AND {since_restart}
ORDER BY sequence_number DESC LIMIT 1

-- name: forget_copies
DELETE FROM ftran.record_tie WHERE file_id = %(file_id)s AND root_file_id <> ALL(%(family)s::bigint[])

-- name: repeats_undone_file
SELECT FROM ftran.record_tie AS t JOIN ftran.file_request AS root ON root.file_id = t.root_file_id
 WHERE t.file_id = %(file_id)s AND EXISTS (SELECT FROM ftran.file_hold WHERE file_id = %(file_id)s AND choice = 'new')
   AND root.undo_conflicts IS NOT NULL LIMIT 1
