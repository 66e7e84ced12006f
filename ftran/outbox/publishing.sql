-- name: unpublished
-- The change sets of this transaction since its last event, by the entities that each is about.
-- After a dump and restore, transaction numbers come round again: hence the time.
SELECT ARRAY(SELECT entity FROM ftran.history_section WHERE section_id = ANY(section_ids)),
       transaction_id::text, min(change_set_id), max(change_set_id), sum(row_count)::bigint
  FROM ftran.history_change_set
 WHERE transaction_id = pg_current_xact_id_if_assigned() AND changed_at >= now()
   AND change_set_id > coalesce(nullif(current_setting('ftran.published', true), ''), '0')::bigint
 GROUP BY section_ids, transaction_id

-- name: note_published
-- It ends with the transaction, and goes back with a savepoint, as the event does.
SELECT set_config('ftran.published', %s, true)

-- name: next_change_sets
-- About a unit's worth of rows, or one larger change set.
SELECT change_set_id FROM (
    SELECT change_set_id, sum(row_count) OVER (ORDER BY change_set_id) - row_count AS rows_before
      FROM ftran.history_change_set
     WHERE change_set_id BETWEEN %(first)s AND %(last)s AND transaction_id = %(transaction)s::xid8
       AND section_ids && ARRAY(SELECT section_id FROM ftran.history_section WHERE entity = ANY(%(entities)s))
     ORDER BY change_set_id LIMIT 2000) AS coming
 WHERE rows_before < 25000 ORDER BY change_set_id

-- name: backlogs
SELECT substr(channel, strpos(channel, ':') + 1), sum((facts ->> 'rows')::bigint)::bigint,
       min(delivery_id) FILTER (WHERE state = 'flagged')
  FROM ftran.outbox_delivery JOIN ftran.outbox_event USING (event_id)
 WHERE state IN ('waiting', 'flagged') AND kind = 'changes'
 GROUP BY channel ORDER BY channel

-- name: unpublished_records
SELECT subscriber, state = 'dismissed', count(DISTINCT record_no), bool_or(record_no IS NULL),
       coalesce((array_agg(DISTINCT record_no) FILTER (WHERE record_no IS NOT NULL))[:%(most)s], '{}')
  FROM ftran.unpublished_record
 WHERE file_id = %(file_id)s AND (%(record_no)s::integer IS NULL OR record_no = %(record_no)s)
 GROUP BY 1, 2 ORDER BY 2, 1
