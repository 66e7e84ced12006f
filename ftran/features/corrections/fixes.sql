-- name: outstanding
-- It reads one file's stretch of the index of the records that are not PROCESSED.
SELECT record_no, d.line, coalesce(f.cells::text, '{}'), coalesce(f.is_left_out, false)::integer,
       coalesce(f.is_checked, false)::integer, coalesce(f.errors, d.errors)::text
  FROM ftran.file_request_detail AS d
  LEFT JOIN (SELECT * FROM ftran.row_fix WHERE file_id = %(file_id)s AND actor = %(actor)s) AS f USING (record_no)
 WHERE d.file_id = %(file_id)s AND d.status <> 'PROCESSED' AND d.status = ANY(%(statuses)s::ftran.record_status[])
   AND d.corrected_by IS NULL AND d.ignored_by IS NULL
 LIMIT %(limit)s

-- name: sent
-- The file's records that share a root with a row of a correction that has yet to end.
SELECT coalesce(own.record_no, t.root_record_no), min(t.file_id)
  FROM ftran.record_tie AS t
  LEFT JOIN ftran.record_tie AS own
         ON (own.file_id, own.root_file_id, own.root_record_no) = (%(file_id)s, t.root_file_id, t.root_record_no)
 WHERE t.file_id = ANY(%(corrections)s::bigint[]) AND (own.record_no IS NOT NULL OR t.root_file_id = %(file_id)s)
 GROUP BY 1

-- name: change
INSERT INTO ftran.row_fix (file_id, actor, record_no, cells)
SELECT %(file_id)s, %(actor)s, key::integer, value FROM jsonb_each(%(rows)s)
    ON CONFLICT (file_id, actor, record_no) DO UPDATE SET cells = excluded.cells, is_checked = false

-- name: leave_out
INSERT INTO ftran.row_fix (file_id, actor, record_no, is_left_out)
SELECT %(file_id)s, %(actor)s, key::integer, value::boolean FROM jsonb_each(%(rows)s)
    ON CONFLICT (file_id, actor, record_no) DO UPDATE SET is_left_out = excluded.is_left_out

-- name: note_check
INSERT INTO ftran.row_fix (file_id, actor, record_no, is_checked, errors)
SELECT %(file_id)s, %(actor)s, record_no, true, errors::json
  FROM unnest(%(records)b::integer[], %(errors)b::text[]) AS checked (record_no, errors)
    ON CONFLICT (file_id, actor, record_no) DO UPDATE SET is_checked = true, errors = excluded.errors

-- name: note_sent
-- The changes stay, in case the correction is declined or undone.
UPDATE ftran.row_fix SET is_checked = false
 WHERE file_id = %(file_id)s AND actor = %(actor)s AND record_no = ANY(%(records)b::integer[])

-- name: discard
DELETE FROM ftran.row_fix WHERE file_id = %(file_id)s AND actor = %(actor)s
