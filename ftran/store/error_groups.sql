-- name: cause_id
left(md5(concat(error_field, '|', {message})), 12)

-- name: of_file
-- Records that were marked for a retry without having failed have an empty code and message.
-- The first detail is found with min, since an ordered aggregate would sort all the rows.
SELECT count(*), min(line), error_field, coalesce(min(errors #>> '{{0,code}}'), ''),
       coalesce({message}, ''), status::text, {cause_id}, min(record_no),
       (min(ARRAY[lpad(record_no::text, 10, '0'), errors #>> '{{0,detail}}'])
            FILTER (WHERE %(quoting)s AND errors #>> '{{0,code}}' = 'SERVICE_REFUSED'))[2]
  FROM (SELECT record_no, line, status, error_field, errors FROM ftran.file_request_detail
         WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND corrected_by IS NULL
           AND status IN ('ERROR', 'RETRYLIMITEXCEED', 'RETRY')
         ORDER BY record_no LIMIT %(limit)s) AS failed
 GROUP BY status, error_field, {message}
 ORDER BY count(*) DESC, min(record_no)

-- name: records_of
SELECT coalesce(array_agg(record_no), '{{}}') FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = %(status)s AND {cause_id} = %(cause_id)s
