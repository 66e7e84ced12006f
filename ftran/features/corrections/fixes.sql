-- name: outstanding
-- It reads one file's stretch of the index of the records that are not PROCESSED.
SELECT record_no, line, errors::text FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = ANY(%(statuses)s::ftran.record_status[])
   AND corrected_by IS NULL AND ignored_by IS NULL
 ORDER BY record_no LIMIT %(limit)s

-- name: fixes
-- Apart from their records: the planner cannot know that there are thousands, and would loop over them for each.
SELECT record_no, cells::text, is_left_out, is_checked, errors::text FROM ftran.row_fix
 WHERE file_id = %(file_id)s AND actor = %(actor)s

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
