-- name: tie_beginning
-- Each record stands for the one in its place in the earlier file, or for what that one stands for.
-- The last may have been cut, so it is not taken to be equal, and its values are compared.
INSERT INTO ftran.record_tie (file_id, record_no, root_file_id, root_record_no, equals_file_id)
SELECT %(file_id)s, place, coalesce(t.root_file_id, %(earlier)s), coalesce(t.root_record_no, place),
       CASE WHEN place < %(last)s AND %(is_read_alike)s THEN %(earlier)s END
  FROM generate_series(1, %(last)s::integer) AS place
  LEFT JOIN ftran.record_tie AS t ON t.file_id = %(earlier)s AND t.record_no = place
    ON CONFLICT DO NOTHING
