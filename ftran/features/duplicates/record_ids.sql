-- name: within
SELECT record_no, first_no FROM ftran.record_repeat
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s

-- name: decided
SELECT DISTINCT ON (first_no) first_no, record_no, fate, hashes FROM ftran.record_repeat
 WHERE file_id = %(file_id)s AND first_no = ANY(%(firsts)s::integer[]) AND fate IS NOT NULL
 ORDER BY first_no, fate, record_no

-- name: decide
UPDATE ftran.record_repeat AS r SET fate = %(fate)s, hashes = new.hashes
  FROM unnest(%(records)s::integer[], %(hashes)s::text[]) AS new (record_no, hashes)
 WHERE r.file_id = %(file_id)s AND r.record_no = new.record_no
