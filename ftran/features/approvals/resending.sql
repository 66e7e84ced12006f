-- name: tie_beginning
-- Each record stands for the one in its place in the earlier file, or for what that one stands for.
-- The last may have been cut, so it is not taken to be equal, and its values are compared.
INSERT INTO ftran.record_tie (file_id, record_no, root_file_id, root_record_no, equals_file_id)
SELECT %(file_id)s, place, coalesce(t.root_file_id, %(earlier)s), coalesce(t.root_record_no, place),
       CASE WHEN place < %(last)s AND %(is_read_alike)s THEN %(earlier)s END
  FROM generate_series(1, %(last)s::integer) AS place
  LEFT JOIN ftran.record_tie AS t ON t.file_id = %(earlier)s AND t.record_no = place
    ON CONFLICT DO NOTHING

-- name: overtaken_by
WHERE request_type = %(request_type)s AND file_id <> ALL(%(own)s) AND processed > 0
  AND undo_conflicts IS DISTINCT FROM 0
  AND start_tick > (SELECT min(start_tick) FROM ftran.file_request WHERE file_id = ANY(%(own)s))
ORDER BY start_tick DESC LIMIT 1
