-- name: words
-- What a service or a RAISE said of a record. A code or number that the record itself holds is left out,
-- so "P17 is closed" and "P18 is closed" are one cause, while "reason R01" and "reason R02" are two.
CASE WHEN errors #>> '{{0,code}}' = ANY({codes}::text[])
          AND (errors #>> '{{0,code}}' = 'SERVICE_REFUSED' OR strpos(errors #>> '{{0,message}}', 'SQLSTATE P0001') > 0)
     THEN CASE WHEN errors #>> '{{0,detail}}' !~ '[0-9@]' THEN errors #>> '{{0,detail}}' ELSE (
          SELECT string_agg(CASE WHEN word[1] ~ '[0-9@]' AND word[1] <> errors #>> '{{0,detail}}'
                                      AND strpos(request COLLATE "C", '"' || word[1] || '"') > 0
                                 THEN '…' ELSE word[1] END, '')
            FROM regexp_matches(errors #>> '{{0,detail}}', '\w+(?:[-.@/:]\w+)*|\W+', 'g') AS word) END END

-- name: cause_id
CASE WHEN status = 'IGNORE' AND ignored_by IS NULL THEN '{left}'
     ELSE left(md5(concat(error_field, '|', {message}, '|' || {words})), 12) END

-- name: of_file
-- Records that were marked for a retry without having failed have an empty code and message.
-- The first detail is found with min, since an ordered aggregate would sort all the rows.
SELECT count(*), min(line), error_field, coalesce(min(errors #>> '{{0,code}}'), ''),
       coalesce({message}, ''), status::text, {cause_id}, min(record_no),
       (min(ARRAY[lpad(record_no::text, 10, '0'), errors #>> '{{0,detail}}'])
            FILTER (WHERE %(quoting)s AND errors #>> '{{0,code}}' = 'SERVICE_REFUSED'))[2], words
  FROM (SELECT record_no, line, status, CASE WHEN NOT is_left THEN '' END AS ignored_by,
               CASE WHEN NOT is_left THEN error_field END AS error_field,
               CASE WHEN NOT is_left THEN errors END AS errors, CASE WHEN NOT is_left THEN {words} END AS words
          FROM ftran.file_request_detail, LATERAL (SELECT status = 'IGNORE' AND ignored_by IS NULL) AS own (is_left)
         WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND corrected_by IS NULL
           AND status = ANY(%(statuses)s::ftran.record_status[])
         ORDER BY record_no LIMIT %(limit)s) AS failed
 GROUP BY status, ignored_by, error_field, {message}, words
 ORDER BY count(*) DESC, min(record_no)

-- name: records_of
SELECT coalesce(array_agg(record_no), '{{}}') FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = %(status)s AND corrected_by IS NULL
   AND {cause_id} = %(cause_id)s
