-- name: state
SELECT looked_at, next_due, waiting_files, fault_code, fault_message, fault_hint, judged_until, missed_at
  FROM ftran.feed_state WHERE feed_name = %(feed_name)s

-- name: note_look
INSERT INTO ftran.feed_state AS s
       (feed_name, looked_at, next_due, waiting_files, fault_code, fault_message, fault_hint)
VALUES (%(feed_name)s, %(looked_at)s, %(next_due)s, %(waiting)s, %(code)s, %(message)s, %(hint)s)
    ON CONFLICT (feed_name) DO UPDATE
   SET looked_at = greatest(s.looked_at, excluded.looked_at), next_due = excluded.next_due,
       waiting_files = excluded.waiting_files, fault_code = excluded.fault_code,
       fault_message = excluded.fault_message, fault_hint = excluded.fault_hint

-- name: note_judged
INSERT INTO ftran.feed_state AS s (feed_name, judged_until, missed_at)
VALUES (%(feed_name)s, %(until)s, %(missed_at)s)
    ON CONFLICT (feed_name) DO UPDATE
   SET judged_until = greatest(s.judged_until, excluded.judged_until),
       missed_at = greatest(s.missed_at, excluded.missed_at)

-- name: taken_since
-- When each file of a feed that was not refused was accepted, and its stamp in the folder.
SELECT accepted_at, origin_stamp FROM ftran.file_request
 WHERE feed_name = %(feed_name)s AND accepted_at >= %(since)s AND corrects_file_id IS NULL
   AND layout IS NOT NULL AND member_of IS NULL
 ORDER BY accepted_at LIMIT %(limit)s

-- name: announce_daemon
-- Held until the connection ends, so a daemon that dies is no longer counted.
SELECT pg_advisory_lock_shared(1718907489, 1)

-- name: daemons
SELECT count(*) FROM pg_catalog.pg_locks
 WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (1718907489, 1, 2)
   AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())

-- name: last_file
SELECT file_id, file_name, status, accepted_at FROM ftran.file_request
 WHERE feed_name = %(feed_name)s AND member_of IS NULL ORDER BY file_id DESC LIMIT 1

-- name: backlog
-- A zip is one file, and its records are its members'.
SELECT count(*) FILTER (WHERE status IN ('PENDING', 'HELD') AND member_of IS NULL), coalesce(sum(pending), 0)::bigint
  FROM ftran.file_request
 WHERE feed_name = %(feed_name)s
   AND (closed_at IS NULL OR (ended_at IS NOT NULL AND pending > 0))

-- name: last_day
SELECT count(*) FILTER (WHERE member_of IS NULL),
       count(*) FILTER (WHERE status IN ('ERROR', 'REJECT') AND member_of IS NULL), coalesce(sum(failed), 0)::bigint
  FROM ftran.file_request
 WHERE feed_name = %(feed_name)s AND accepted_at > now() - interval '24 hours'

-- name: stopped
-- The daemon goes on with an interrupted file by itself.
SELECT error_code, error_message, error_hint, file_id FROM ftran.file_request
 WHERE (request_type = %(request_type)s OR member_of IS NOT NULL) AND feed_name = %(feed_name)s AND closed_at IS NULL
   AND status IN ('PENDING', 'HELD') AND (error_code <> 'INTERRUPTED' OR error_code = 'INTERRUPTED' AND NOT %(is_served)s)
 ORDER BY member_of IS NULL, file_id LIMIT 1

-- name: in_the_way
-- A guard's hold and a snapshot that has stopped halfway each stop every feed of their type.
SELECT file_id, file_name, status = 'HELD', error_hint FROM ftran.file_request
 WHERE request_type = %(request_type)s AND feed_name IS DISTINCT FROM %(feed_name)s
   AND (status = 'HELD' AND error_code = 'HELD'
        OR closed_at IS NULL AND state = 'STOPPED' AND processed > 0
           AND file_id IN (SELECT file_id FROM ftran.file_snapshot WHERE applied_at IS NULL))
 ORDER BY file_id LIMIT 1

-- name: failed_run
-- Not where a file was refused or is unfinished, whose own row says so, nor where one has been finished since.
SELECT error_code, message
  FROM (SELECT * FROM ftran.batch_run WHERE parameters ? 'feed_name' AND parameters ->> 'feed_name' = %(feed_name)s
         ORDER BY batch_id DESC LIMIT 1) AS last
 WHERE status = 'ERROR' AND message IS NOT NULL AND error_code <> ALL(%(but)s::text[])
   AND NOT EXISTS (SELECT FROM ftran.file_request
                    WHERE feed_name = %(feed_name)s AND request_type = %(request_type)s AND closed_at IS NULL)
   AND NOT EXISTS (SELECT FROM ftran.file_request WHERE feed_name = %(feed_name)s AND closed_at > last.ended_at)

-- name: untaken_places
SELECT DISTINCT feed FROM ftran.untaken_file WHERE starts_with(feed, %(start)s) ORDER BY 1

-- name: released
SELECT file_id FROM ftran.file_request WHERE file_id = ANY(%(file_ids)s) AND released_by IS NOT NULL

-- name: follows_on
-- A cancelled file counts, since an operator gave its number up. One that was rolled back does not.
SELECT FROM ftran.file_request
 WHERE request_type = %(request_type)s AND feed = %(feed)s AND sequence = ANY(%(numbers)s)
   AND (status = 'COMPLETE' OR error_code = 'CANCELLED' OR processed > 0) AND {since_restart}
 LIMIT 1

-- name: highest_below
-- A first file that was rolled back still shows where the numbers begin.
SELECT max(number) FILTER (WHERE counts), min(number) - 1
  FROM (SELECT CASE WHEN sequence ~ '^[0-9]{{1,38}}$' THEN sequence::numeric END AS number,
               status = 'COMPLETE' OR error_code = 'CANCELLED' OR processed > 0 AS counts
          FROM ftran.file_request
         WHERE request_type = %(request_type)s AND feed = %(feed)s AND sequence IS NOT NULL
           AND ended_at IS NOT NULL AND {since_restart}) AS earlier
 WHERE number < %(number)s

-- name: unclosed_lines
-- Uploads have a line with rules of its own, such as waiting to be merged.
SELECT DISTINCT request_type, feed FROM ftran.file_request AS f
 WHERE closed_at IS NULL AND member_of IS NULL AND coalesce(feed_name <> ALL(%(scheduled)s), true)
   AND feed IS DISTINCT FROM %(uploads)s
   AND NOT EXISTS (SELECT FROM ftran.file_request AS held
                    WHERE status = 'HELD' AND (member_of = f.file_id OR request_type = f.request_type
                      AND (error_code = 'HELD' OR feed IS NOT DISTINCT FROM f.feed)))
   AND request_type = coalesce(%(request_type)s, request_type)

-- name: parameters
SELECT parameters FROM ftran.batch_run WHERE batch_id = %(batch_id)s

-- name: waiting
-- Files that have ended with records waiting, oldest first. A PENDING row without a cause was never tried.
SELECT request_type, file_id, version, retries,
       extract(epoch FROM now() - coalesce(retried_at, ended_at))::float8 AS seconds_waited,
       EXISTS (SELECT FROM ftran.file_request_detail AS d
                WHERE d.file_id = f.file_id AND d.status <> 'PROCESSED' AND d.status = 'RETRY') AS has_retries,
       EXISTS (SELECT FROM ftran.file_request_detail AS d
                WHERE d.file_id = f.file_id AND d.status <> 'PROCESSED' AND d.status = 'PENDING'
                  AND d.errors IS NULL) AS has_untried
  FROM ftran.file_request AS f
 WHERE (ended_at IS NOT NULL AND pending > 0 OR file_id = ANY(ARRAY(TABLE ftran.open_retry)))
   AND closed_at IS NOT NULL AND status <> 'HELD'
   AND request_type = coalesce(%(request_type)s, request_type)
 ORDER BY start_tick, file_id

-- name: note_retry
UPDATE ftran.file_request SET retries = retries + 1, retried_at = clock_timestamp() WHERE file_id = %(file_id)s

-- name: last_of_names
-- For each of these names, the last file that a folder gave, if that is finished.
SELECT name, file_id, origin_stamp, sha256, left_in_folder OR archived_to IS NULL, archived_to IS NOT NULL
  FROM unnest(%(names)s::text[]) AS name,
       LATERAL (SELECT * FROM ftran.file_request
                 WHERE origin = %(origin)s AND file_name = name AND request_type = %(request_type)s
                 ORDER BY file_id DESC LIMIT 1) AS last
 WHERE closed_at IS NOT NULL

-- name: untaken
SELECT file_name, reason, message, since, is_overdue FROM ftran.untaken_file WHERE feed = %(feed)s ORDER BY 1

-- name: note_untaken
WITH gone AS (
    DELETE FROM ftran.untaken_file WHERE feed = %(feed)s AND file_name <> ALL(%(names)s::text[])
)
INSERT INTO ftran.untaken_file AS u (feed, file_name, reason, message)
SELECT %(feed)s, * FROM (SELECT * FROM unnest(%(names)s::text[], %(reasons)s::text[], %(messages)s::text[])
                         EXCEPT
                         SELECT file_name, reason, message FROM ftran.untaken_file WHERE feed = %(feed)s
                          ORDER BY 1) AS changed
    ON CONFLICT (feed, file_name) DO UPDATE SET reason = excluded.reason, message = excluded.message

-- name: mark_overdue
UPDATE ftran.untaken_file SET is_overdue = true
 WHERE feed = %(feed)s AND NOT is_overdue AND since <= now() - %(seconds)s * interval '1 second'
RETURNING file_name, since, message
