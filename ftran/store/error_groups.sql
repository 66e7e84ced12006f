-- name: words
-- What a service or a RAISE said of a record. A name, code or number that the record itself holds is left out,
-- so "P17 is closed" and "P18 is closed" are one cause, while "reason R01" and "reason R02" are two.
-- A name is a whole cell that has a capital or a space, or that is quoted. A plain word may be the cause itself.
CASE WHEN {code} = ANY({codes}::text[]) AND ({code} = 'SERVICE_REFUSED' OR strpos({message}, 'SQLSTATE P0001') > 0)
     THEN (SELECT CASE WHEN said COLLATE "C" !~ '[0-9@]' THEN said ELSE array_to_string(ARRAY(
                  SELECT CASE WHEN strpos(request COLLATE "C", '"' || bare || '"') > 0 AND bare COLLATE "C" ~ '[0-9@]' AND bare <> said
                              THEN replace(word, bare, '…') ELSE word END
                    FROM (SELECT word, btrim(word, '.,;:!?()[]"''') AS bare
                            FROM (SELECT string_to_table(said, ' ') AS word) AS split) AS trimmed), ' ') END
             FROM (SELECT replace(replace(whole, coalesce(names[1], ''), '…'), coalesce(names[2], ''), '…') AS said
                     FROM (SELECT whole, ARRAY(
                               SELECT cell FROM (SELECT btrim(string_to_table(request COLLATE "C", '"')) AS cell) AS cells
                                WHERE length(cell) > 2 AND strpos(whole, cell) > 0 AND cell <> whole AND cell !~ '^[0-9.,+-]*$'
                                  AND (cell ~ '[^a-z]' OR strpos(translate(whole, '"', ''''), '''' || cell || '''') > 0)
                                  AND strpos(' ' || translate(whole, '.,;:!?()"''', '          ') || ' ',
                                             ' ' || translate(cell, '.,;:!?()"''', '          ') || ' ') > 0
                                ORDER BY length(cell) DESC) AS names
                             FROM (SELECT {detail} COLLATE "C" AS whole) AS given OFFSET 0) AS named OFFSET 0) AS unnamed) END

-- name: words_by_record
SELECT record_no, {words} FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status IN ('ERROR', 'RETRYLIMITEXCEED') AND corrected_by IS NULL
 ORDER BY record_no LIMIT %(limit)s

-- name: cause_id
CASE WHEN status = 'IGNORE' AND ignored_by IS NULL THEN '{left}'
     ELSE left(md5(concat(error_field, '|', {message}, '|' || {words})), 12) END

-- name: of_file
-- Records that were marked for a retry without having failed have an empty code and message, as have those
-- that a cancel left. The first detail is found with min, since an ordered aggregate would sort all the rows.
SELECT count(*), min(line), error_field, coalesce(min(code), ''), coalesce({message}, ''), status::text, {cause_id},
       min(record_no),
       (min(ARRAY[lpad(record_no::text, 10, '0'), {detail}]) FILTER (WHERE %(quoting)s AND code = 'SERVICE_REFUSED'))[2],
       words
  FROM (SELECT record_no, line, status, CASE WHEN NOT is_left THEN '' END AS ignored_by,
               CASE WHEN NOT is_left THEN error_field END AS error_field, cause.*, {words} AS words
          FROM (SELECT *, status = 'IGNORE' AND ignored_by IS NULL AS is_left FROM ftran.file_request_detail
                 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND corrected_by IS NULL
                   AND status = ANY(%(statuses)s::ftran.record_status[])
                 ORDER BY record_no LIMIT %(limit)s) AS own,
               json_to_record(CASE WHEN NOT is_left THEN errors -> 0 END) AS cause (code text, message text, detail text)
       ) AS failed
 GROUP BY status, ignored_by, error_field, {message}, words
 ORDER BY count(*) DESC, min(record_no)

-- name: records_of
SELECT coalesce(array_agg(record_no), '{{}}') FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = %(status)s AND corrected_by IS NULL
   AND {cause_id} = %(cause_id)s
