-- name: open
INSERT INTO ftran.pool_run
VALUES (%(file_id)s, %(request_type)s, %(pool)s, %(lanes)s, %(actor)s, %(settings)s, %(error_limit)s,
        array_to_string(ARRAY(SELECT quote_ident(unnest(current_schemas(false)))), ','),
        current_setting('TimeZone'))

-- name: terms
SELECT file_id, lane, lanes, actor, settings, error_limit, search_path, time_zone
  FROM ftran.pool_job JOIN ftran.pool_run USING (file_id)
 WHERE ticket = %(ticket)s AND state = 'TAKEN' AND NOT stopped

-- name: take
UPDATE ftran.pool_job AS j SET state = 'TAKEN', worker_id = w.worker_id, worker = w.name
  FROM ftran.pool_run AS r, ftran.live_worker AS w
 WHERE ticket = %(ticket)s AND state = 'QUEUED' AND r.file_id = j.file_id AND NOT r.stopped
   AND w.worker_id = %(worker_id)s

-- name: report
-- No row means that the job must stop. Otherwise: whether another file waits for a worker.
UPDATE ftran.pool_job AS j SET begun = true, done = done + %(records)s
  FROM ftran.pool_run AS r
 WHERE ticket = %(ticket)s AND state = 'TAKEN' AND r.file_id = j.file_id AND NOT r.stopped
RETURNING EXISTS (SELECT FROM ftran.pool_job JOIN ftran.pool_run AS other USING (file_id)
                   WHERE state = 'QUEUED' AND other.pool = r.pool AND other.file_id <> r.file_id
                     AND NOT other.stopped)

-- name: end
-- A fault stops the file's other lanes, whether or not its run is there to hear of it.
WITH ended AS (
    UPDATE ftran.pool_job SET state = 'ENDED', fault = %(fault)s
     WHERE ticket = %(ticket)s AND state = 'TAKEN'
    RETURNING file_id, fault
)
UPDATE ftran.pool_run SET stopped = true WHERE file_id IN (SELECT file_id FROM ended WHERE fault IS NOT NULL)

-- name: lose
UPDATE ftran.pool_job SET state = 'LOST', cause = %(cause)s WHERE ticket = %(ticket)s AND state = 'TAKEN'

-- name: lose_abandoned
UPDATE ftran.pool_job
   SET state = 'LOST',
       cause = CASE WHEN worker_id IN (SELECT worker_id FROM ftran.pool_worker WHERE alive_until <= now())
                    THEN 'was silent past its time-out' ELSE 'died or lost its connection' END
 WHERE ticket IN (SELECT ticket FROM ftran.pool_job
                   WHERE state = 'TAKEN'
                     AND (worker_id NOT IN (SELECT worker_id FROM ftran.live_worker)
                          OR ticket NOT IN (SELECT ticket FROM ftran.pool_session))
                     FOR UPDATE SKIP LOCKED)

-- name: cut_off
-- Ending its sessions rolls a job's open transaction back, and is what keeps it from ever committing.
SELECT pg_terminate_backend(pid)
  FROM ftran.pool_session JOIN ftran.pool_job USING (ticket)
 WHERE (%(file_id)s::bigint IS NULL OR file_id = %(file_id)s) AND state <> 'QUEUED'
   AND (%(all)s OR state = 'LOST' OR worker_id NOT IN (SELECT worker_id FROM ftran.live_worker))

-- name: jobs
SELECT ticket, lane, state, worker, begun, done, cause, fault,
       state = 'TAKEN' OR (state <> 'QUEUED' AND ticket IN (SELECT ticket FROM ftran.pool_session)) AS at_work,
       state = 'QUEUED' AND ticket NOT IN (SELECT (args ->> 'ticket')::integer FROM ftran.procrastinate_jobs
                                            WHERE status = 'todo') AS under_way
  FROM ftran.pool_job WHERE file_id = %(file_id)s ORDER BY lane

-- name: sweep_queue
-- Workers delete what they finish. These were never fetched, or their worker died.
DELETE FROM ftran.procrastinate_jobs
 WHERE id IN (SELECT id FROM ftran.procrastinate_jobs
               WHERE (args ->> 'ticket')::integer
                     NOT IN (SELECT ticket FROM ftran.pool_job WHERE state IN ('QUEUED', 'TAKEN'))
                 FOR UPDATE SKIP LOCKED)

-- name: join
WITH forgotten AS (DELETE FROM ftran.pool_worker WHERE alive_until < now() - interval '1 hour')
INSERT INTO ftran.pool_worker (pool, name, threads, alive_until)
VALUES (%(pool)s, %(name)s, 0, now() + make_interval(secs => %(seconds)s))
RETURNING worker_id

-- name: beat
UPDATE ftran.pool_worker SET threads = %(threads)s, alive_until = now() + make_interval(secs => %(seconds)s)
 WHERE worker_id = %(worker_id)s

-- name: leave
WITH handed_back AS (
    UPDATE ftran.pool_job SET state = 'ENDED' WHERE worker_id = %(worker_id)s AND state = 'TAKEN'
)
DELETE FROM ftran.pool_worker WHERE worker_id = %(worker_id)s
