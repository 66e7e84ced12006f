-- name: note
INSERT INTO ftran.record_mark (file_id, actor, from_status, to_status, reason, records, lines)
SELECT file_id, %(actor)s, status, %(to)s, %(reason)s, range_agg(int4range(record_no, record_no, '[]')),
       range_agg(int8range(line, line, '[]'))
  FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status = %(from)s AND status <> 'PROCESSED' AND corrected_by IS NULL
   AND (%(records)s::integer[] IS NULL OR record_no = ANY(%(records)s))
   AND NOT EXISTS (SELECT FROM ftran.erased_records WHERE file_id = %(file_id)s AND records @> record_no)
 GROUP BY file_id, status

-- name: of_file
SELECT marked_at, actor, from_status::text, to_status::text, reason,
       (SELECT string_agg(concat_ws('-', lower(span), nullif(upper(span) - 1, lower(span))), ', ' ORDER BY span)
          FROM unnest(records) AS span),
       (SELECT string_agg(concat_ws('-', lower(span), nullif(upper(span) - 1, lower(span))), ', ' ORDER BY span)
          FROM unnest(lines) AS span)
  FROM ftran.record_mark WHERE file_id = %(file_id)s AND coalesce(records @> %(record_no)s::integer, true)
 ORDER BY marked_at NULLS FIRST
