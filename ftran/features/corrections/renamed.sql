-- name: later
WHERE request_type = %(request_type)s AND kind = 'regular' AND feed IS DISTINCT FROM %(posts)s
  AND start_tick > coalesce(%(start_tick)s::bigint, %(end_tick)s::bigint)
  AND total BETWEEN 1 AND %(total)s::integer - %(processed)s::integer
  AND purged_at IS NULL AND undo_conflicts IS DISTINCT FROM 0
ORDER BY start_tick LIMIT %(most)s

-- name: corrected
SELECT DISTINCT root_file_id FROM ftran.record_tie WHERE file_id = %(file_id)s AND root_file_id <= %(corrects_file_id)s

-- name: replacing
WITH found AS (
    SELECT t.record_no, twin_no FROM ftran.record_tie AS t
      JOIN unnest(%(records)s::integer[], %(twins)s::integer[]) AS pairs (root_record_no, twin_no) USING (root_record_no)
     WHERE file_id = %(file_id)s AND root_file_id = %(root)s
), tied AS (
    INSERT INTO ftran.record_tie (file_id, record_no, root_file_id, root_record_no, equals_file_id)
    SELECT %(file_id)s, record_no, %(other)s, twin_no, %(other)s FROM found WHERE %(tie)s
        ON CONFLICT DO NOTHING)
SELECT record_no FROM found
