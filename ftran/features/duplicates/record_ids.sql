-- name: within
SELECT record_no, first_no FROM ftran.record_repeat
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s

-- name: decided
SELECT DISTINCT ON (first_no) first_no, record_no, fate, hashes FROM ftran.record_repeat
 WHERE file_id = %(file_id)s AND first_no = ANY(%(firsts)s::integer[]) AND fate IS NOT NULL
 ORDER BY first_no, fate, record_no

-- name: undecided
SELECT record_no, first_no FROM ftran.record_repeat
 WHERE file_id = %(file_id)s AND record_no = ANY(%(records)s::integer[])
   AND first_no NOT IN (SELECT first_no FROM ftran.record_repeat WHERE file_id = %(file_id)s AND fate = 'applied')
 ORDER BY record_no

-- name: decide
UPDATE ftran.record_repeat AS r SET fate = %(fate)s, hashes = new.hashes
  FROM unnest(%(records)s::integer[], %(hashes)s::text[]) AS new (record_no, hashes)
 WHERE r.file_id = %(file_id)s AND r.record_no = new.record_no

-- name: erased_and_applied
SELECT string_agg(record_no::text, ',')
  FROM (SELECT generate_series(lower(span), upper(span) - 1) FROM ftran.erased_records, unnest(records) AS span
         WHERE file_id = %(file_id)s
        EXCEPT SELECT record_no FROM ftran.file_request_detail WHERE file_id = %(file_id)s AND status <> 'PROCESSED'
        EXCEPT SELECT record_no FROM ftran.erased_digest WHERE file_id = %(file_id)s) AS applied (record_no)

-- name: erased_digests
SELECT compared_by, array_agg(file_id), array_agg(record_no), array_agg(digest)
  FROM ftran.erased_digest AS e JOIN ftran.file_request USING (file_id)
 WHERE e.request_type = %(request_type)s AND file_id <> %(file_id)s
   AND coalesce(accepted_at >= %(accepted_at)s - make_interval(days => %(days)s::integer), true)
 GROUP BY compared_by
