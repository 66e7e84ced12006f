-- name: jobs
-- A file that is merged shows its job's state, and any other its own. The API's `state` has no APPROVED.
SELECT f.file_id, f.request_type, f.file_name, f.actor, f.ticket, f.feed_name, f.uploaded, f.status, j.state,
       j.file_state, f.kind,
       f.failed > 0 OR f.state = 'CANCELLED' AND EXISTS (
           SELECT FROM ftran.file_request_detail
            WHERE file_id = f.file_id AND status <> 'PROCESSED' AND status = 'IGNORE'
              AND corrected_by IS NULL AND ignored_by IS NULL) AS has_outstanding,
       f.error_code, j.cause, f.undone_at, f.undone_by, f.undo_conflicts,
       f.total, f.processed, f.failed, f.skipped, f.pending, j.merged_into, f.corrects_file_id,
       f.member_of, f.member_count,
       f.member_count > 0 AND EXISTS (SELECT FROM ftran.file_request
                                       WHERE member_of = f.file_id AND (failed > 0 OR status = 'ERROR')) AS has_failed_member,
       ARRAY(SELECT file_id FROM ftran.file_request WHERE corrects_file_id = f.file_id AND undo_conflicts IS DISTINCT FROM 0
                AND (processed > 0 OR state = 'COMPLETE' AND failed + pending > 0)
              ORDER BY 1) AS corrected_by,
       -- The portal itself finishes uploads, posts and its own approvals.
       CASE WHEN f.closed_at IS NULL AND f.member_of IS NULL AND f.state NOT IN ('INIT', 'HELD', 'STOPPED')
                 AND coalesce(f.feed NOT IN ('upload', 'ingest'), true)
                 AND NOT EXISTS (SELECT FROM ftran.file_hold WHERE file_id = f.file_id AND in_background)
            THEN f.state END AS left_to_a_run,
       ARRAY(SELECT DISTINCT subscriber FROM ftran.unpublished_delivery
              WHERE file_id = f.file_id AND state <> 'dismissed' ORDER BY 1) AS unpublished_to,
       f.accepted_at, j.started_at, j.ended_at, f.purged_at, f.confidential, f.error_particulars,
       f.uploaded AND f.sha256 IS NOT NULL AND f.purged_at IS NULL AND f.erased_at IS NULL AS has_original
  FROM (SELECT * FROM ftran.file_request
         WHERE (%(allowed)s::text[] IS NULL OR request_type = ANY(%(allowed)s))
           AND (%(request_type)s::text IS NULL OR request_type = %(request_type)s)
           AND (%(status)s::text IS NULL OR status = %(status)s)
           AND (%(actor)s::text IS NULL OR actor = %(actor)s)
           AND (%(file_id)s::bigint IS NULL OR file_id = %(file_id)s)
           AND (%(file_ids)s::bigint[] IS NULL OR file_id = ANY(%(file_ids)s))
           AND (%(job_id)s::bigint IS NULL OR merged_into = %(job_id)s)
           AND (%(zip_id)s::bigint IS NULL OR member_of = %(zip_id)s)
           AND (%(since)s::timestamptz IS NULL OR accepted_at >= %(since)s)
           AND (%(until)s::timestamptz IS NULL OR accepted_at < %(until)s)
           AND (%(before)s::bigint IS NULL OR file_id < %(before)s)
           AND (%(after)s::bigint IS NULL OR file_id > %(after)s)
           AND (NOT %(with_errors)s OR failed > 0 OR status IN ('ERROR', 'REJECT'))
           AND ({text})
           AND (%(shade)s::text IS NULL OR %(shade)s = CASE
                    WHEN state = 'COMPLETE' AND failed > 0 THEN 'errors'
                    WHEN state = 'COMPLETE' AND member_count > 0 AND file_id IN (
                        SELECT member_of FROM ftran.file_request WHERE failed > 0 OR status = 'ERROR') THEN 'errors'
                    WHEN state = 'COMPLETE' AND pending > 0 THEN 'waiting'
                    WHEN state = 'COMPLETE' AND file_id IN (
                        SELECT file_id FROM ftran.unpublished_delivery WHERE state <> 'dismissed') THEN 'unpublished'
                    WHEN undo_conflicts > 0 THEN 'partly'
                    WHEN state = 'READY' AND kind <> 'regular' AND error_code = 'FEED_BLOCKED' THEN 'queued'
                    WHEN state = 'READY' AND NOT uploaded THEN 'dropped'
                    ELSE 'plain' END)
           AND (%(states)s::text[] IS NULL OR state = ANY(%(states)s) OR state = 'APPROVED' OR merged_into IS NOT NULL)
           AND (%(file_states)s::text[] IS NULL OR state = ANY(%(file_states)s) OR merged_into IS NOT NULL)
         ORDER BY file_id {direction} OFFSET 0) AS f,
       LATERAL (SELECT CASE file_state WHEN 'APPROVED' THEN state ELSE file_state END AS state,
                       file_state, cause, merged_into, started_at, ended_at
                  FROM ftran.job WHERE file_id = f.file_id OFFSET 0) AS j
 WHERE (%(states)s::text[] IS NULL OR j.state = ANY(%(states)s))
   AND (%(file_states)s::text[] IS NULL OR j.file_state = ANY(%(file_states)s))
 ORDER BY f.file_id {direction}
 LIMIT %(limit)s

-- name: has_word
-- The search for a substring comes first, since it is much the quicker.
(file_id::text = %(word{n})s OR strpos(lower(concat_ws(E'\n', file_name, ticket, actor, feed_name, request_type)), lower(%(word{n})s)) > 0
     AND (concat_ws(E'\n', file_name, ticket, request_type, regexp_replace(file_name, '([a-z])([A-Z])', '\1 \2', 'g')) ~* %(part{n})s
          OR concat_ws(E'\n', actor, feed_name) ~* %(whole{n})s))

-- name: open_files
-- Those that are held or have stopped, and the first of each line, which may lie there with no run to take it.
SELECT file_id FROM (
    SELECT file_id, request_type FROM ftran.file_request WHERE status = 'HELD'
    UNION
    SELECT file_id, request_type FROM ftran.file_request WHERE closed_at IS NULL AND state = 'STOPPED'
    UNION
    SELECT (array_agg(file_id ORDER BY end_tick NULLS LAST, start_tick NULLS LAST, sequence_number, file_id))[1], request_type
      FROM ftran.file_request WHERE closed_at IS NULL AND member_of IS NULL GROUP BY request_type, feed) AS found
 WHERE %(allowed)s::text[] IS NULL OR request_type = ANY(%(allowed)s)

-- name: with_failed_records
-- The sender of a post was answered for each record.
SELECT file_id FROM ftran.file_request
 WHERE failed > 0 AND purged_at IS NULL AND state IN ('COMPLETE', 'CANCELLED') AND feed IS DISTINCT FROM 'ingest'
   AND (%(allowed)s::text[] IS NULL OR request_type = ANY(%(allowed)s))
 ORDER BY file_id DESC

-- name: with_waiting_records
SELECT file_id FROM ftran.file_request
 WHERE ended_at IS NOT NULL AND pending > 0 AND status <> 'HELD'
   AND (%(allowed)s::text[] IS NULL OR request_type = ANY(%(allowed)s))
 ORDER BY file_id DESC

-- name: last_stop
SELECT error_code, message FROM ftran.batch_run WHERE batch_id = %(batch_id)s AND message IS NOT NULL

-- name: left_by_undo
SELECT record_no, in_part FROM ftran.record_undo WHERE file_id = %(file_id)s AND record_no = ANY(%(records)s::integer[])

-- name: records
-- {narrow} lets the planner use the index of the records that are not PROCESSED.
SELECT {columns} FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s {narrow}
   AND status = ANY(%(statuses)s::ftran.record_status[])
   AND (%(cause)s::text IS NULL OR corrected_by IS NULL AND {cause_id} = %(cause)s)
   AND (%(text)s::text IS NULL OR strpos(translate(lower(request COLLATE "C"), %(capitals)s, %(small)s), %(text)s) > 0)
 ORDER BY record_no LIMIT %(limit)s

-- name: at_rows
SELECT line, record_no FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND line = ANY(%(rows)s::bigint[])
   AND corrected_by IS NULL AND ignored_by IS NULL

-- name: examples
SELECT record_no, errors::text FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND record_no = ANY(%(records)s::integer[])

-- name: trail
SELECT from_status::text, to_status::text, changed_at, actor FROM ftran.file_request_audit
 WHERE file_id = %(file_id)s AND record_no = %(record_no)s ORDER BY changed_at

-- name: replacement
SELECT corrected_by_record FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND record_no = %(record_no)s AND status <> 'PROCESSED'

-- name: services
SELECT service, result, entity_type, entity FROM ftran.file_request_dtl_service
 WHERE file_id = %(file_id)s AND record_no = %(record_no)s ORDER BY service_no

-- name: file_names
SELECT file_id, request_type, file_name, ticket FROM ftran.file_request WHERE file_id = ANY(%(file_ids)s::bigint[])

-- name: days
SELECT width_bucket(accepted_at, %(starts)s::timestamptz[]), count(*),
       count(*) FILTER (WHERE status IN ('ERROR', 'REJECT')), sum(total)::bigint, sum(failed)::bigint
  FROM ftran.file_request
 WHERE accepted_at >= (%(starts)s::timestamptz[])[1]
   AND (%(allowed)s::text[] IS NULL OR request_type = ANY(%(allowed)s))
 GROUP BY 1

-- name: flagged
SELECT d.delivery_id, coalesce(nullif(d.recipient, ''), d.channel), e.subject, d.tries, d.last_error, e.file_id,
       e.created_at
  FROM ftran.outbox_delivery AS d
  JOIN ftran.outbox_event AS e USING (event_id)
  LEFT JOIN ftran.file_request AS f USING (file_id)
 WHERE d.state = 'flagged' AND (%(allowed)s::text[] IS NULL OR f.request_type = ANY(%(allowed)s))
   AND (%(delivery_id)s::numeric IS NULL OR d.delivery_id = %(delivery_id)s)
 ORDER BY d.delivery_id
