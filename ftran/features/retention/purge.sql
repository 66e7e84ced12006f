-- name: cutoff
SELECT now() - make_interval(days => %(days)s::integer)

-- name: is_spent
-- Nothing has happened to the file since the cutoff, and nothing more is to happen. An undone one cannot be corrected.
f.closed_at < %(cutoff)s AND f.pending = 0 AND NOT (%(keep_failed)s AND f.failed > 0 AND f.undone_at IS NULL)
AND NOT f.manifest_is_due AND NOT EXISTS (SELECT FROM ftran.journal_queue WHERE file_id = f.file_id)
AND NOT EXISTS (SELECT FROM ftran.acknowledgement WHERE file_id = f.file_id AND is_due)
AND coalesce(f.rejects_written_at < %(cutoff)s, true)
AND NOT EXISTS (SELECT FROM ftran.batch_run WHERE batch_id = f.batch_id AND started_at >= %(cutoff)s)
AND NOT EXISTS (SELECT FROM ftran.outbox_event AS e JOIN ftran.outbox_delivery AS d USING (event_id)
                 WHERE e.file_id = f.file_id AND d.state IN ('waiting', 'flagged'))

-- name: old_files
-- A file that an earlier purge did not finish is one, whatever its age.
SELECT file_id FROM ftran.file_request
 WHERE emptied_at IS NULL AND (purged_at IS NOT NULL OR accepted_at < %(cutoff)s)
 ORDER BY file_id

-- name: all_spent
SELECT bool_and(f.purged_at IS NOT NULL OR coalesce({is_spent}, false))
  FROM ftran.file_request AS f WHERE f.file_id = ANY(%(ids)s)

-- name: drop_window
WITH gone AS (
    DELETE FROM ftran.{table} WHERE file_id = %(file_id)s AND {number} BETWEEN %(first)s AND %(last)s RETURNING ctid
)
INSERT INTO ftran.purged_range SELECT DISTINCT '{table}', (ctid::text::point)[0]::bigint / 32 * 32 FROM gone

-- name: take_ranges
-- A summary also covers deleted rows that a transaction may still see, so those ranges wait for the next purge.
WITH taken AS (
    DELETE FROM ftran.purged_range WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM ftran.purged_range
         WHERE age(xmin) > (SELECT max(age(backend_xmin)) FROM pg_catalog.pg_stat_activity
                             WHERE datname = current_database() AND usesysid IS NOT NULL)
         LIMIT %(most)s))
    RETURNING *
)
SELECT table_name, array_agg(DISTINCT first_page) FROM taken GROUP BY 1 ORDER BY 1

-- name: summarize_anew
SELECT brin_desummarize_range(%(index)s::regclass, page), brin_summarize_range(%(index)s::regclass, page)
  FROM unnest(%(pages)s::bigint[]) AS page

-- name: drop_block_of_lines
DELETE FROM ftran.file_request_lines
 WHERE file_id = %(file_id)s
   AND block_no = (SELECT min(block_no) FROM ftran.file_request_lines WHERE file_id = %(file_id)s)

-- name: drop_ties_and_digests
WITH ties AS (DELETE FROM ftran.record_tie WHERE file_id = %(file_id)s),
     fixes AS (DELETE FROM ftran.row_fix WHERE file_id = %(file_id)s),
     retries AS (DELETE FROM ftran.record_retry WHERE file_id = %(file_id)s AND post_key IS NULL),
     verdicts AS (DELETE FROM ftran.record_verdict WHERE file_id = %(file_id)s),
     repeats AS (DELETE FROM ftran.record_repeat WHERE file_id = %(file_id)s),
     replacements AS (DELETE FROM ftran.record_replacement WHERE file_id = %(file_id)s)
DELETE FROM ftran.record_digests WHERE file_id = %(file_id)s

-- name: outbox_event
-- A file's events stay as long as its records, since their keys keep them from being raised again.
SELECT event_id FROM ftran.outbox_event AS e
 WHERE created_at < %(cutoff)s
   AND NOT EXISTS (SELECT FROM ftran.outbox_delivery
                    WHERE event_id = e.event_id AND (state IN ('waiting', 'flagged') OR sent_at >= %(cutoff)s))
   AND NOT EXISTS (SELECT FROM ftran.file_request
                    WHERE file_id = e.file_id AND purged_at IS NULL AND file_id <> ALL(%(as_if_purged)s))

-- name: batch_run
-- A feed's last batch stays: the next one asks how it ended.
SELECT batch_id FROM ftran.batch_run AS b
 WHERE ended_at < %(cutoff)s
   AND NOT EXISTS (SELECT FROM ftran.file_request WHERE batch_id = b.batch_id)
   AND (feed IS NULL OR EXISTS (SELECT FROM ftran.batch_run
                                 WHERE request_type = b.request_type AND feed = b.feed AND batch_id > b.batch_id))

-- name: history_change_set
-- An undo, and a delivery to a subscriber, need a file's history for as long as the file is kept.
SELECT change_set_id, row_count FROM ftran.history_change_set AS s
 WHERE changed_at < %(cutoff)s AND change_set_id > %(after)s
   AND NOT EXISTS (SELECT FROM ftran.file_request
                    WHERE file_id IN (s.file_id, s.undoes_file_id) AND purged_at IS NULL
                      AND file_id <> ALL(%(as_if_purged)s))
 ORDER BY change_set_id LIMIT 1000

-- name: drop_change_sets
WITH changes AS (DELETE FROM ftran.history_row WHERE change_set_id = ANY(%(ids)s::bigint[]))
DELETE FROM ftran.history_change_set WHERE change_set_id = ANY(%(ids)s::bigint[])

-- name: history_migrated
SELECT ctid FROM ftran.history_migrated WHERE changed_at < %(cutoff)s
