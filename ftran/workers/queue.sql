-- name: hand_over
INSERT INTO ftran.pool_run (file_id, request_type, pool, lanes, actor, settings, error_limit,
                            search_path, time_zone)
VALUES (%(file_id)s, %(request_type)s, %(pool)s, %(lanes)s, %(actor)s, %(settings)s, %(error_limit)s,
        array_to_string(ARRAY(SELECT quote_ident(unnest(current_schemas(false)))), ','),
        current_setting('TimeZone'))
RETURNING run_id

-- name: enlist
-- Mark this session as the job's, for the view pool_session.
SELECT pg_advisory_lock_shared(1718907490, %(ticket)s::integer),
       pg_advisory_lock_shared(1718907491, %(run_id)s::integer)

-- name: terms
-- No row means that the job must not go on, as after a restore: only a run can see that the database is behind.
SELECT r.file_id, pool, lane, lanes, actor, settings, error_limit, search_path, time_zone
  FROM ftran.pool_job JOIN ftran.pool_run AS r USING (run_id)
 WHERE ticket = %(ticket)s AND state = 'TAKEN' AND NOT stopped
   AND (installation, server_start) = (ftran.installation(), pg_postmaster_start_time())

-- name: cut_off
-- Ending its sessions rolls a job's open transaction back, and is what keeps it from ever committing.
SELECT pg_terminate_backend(pid)
  FROM unnest(%(tickets)s::bigint[], %(pids)s::integer[]) AS session (ticket, pid)
 WHERE ticket NOT IN (SELECT ticket FROM ftran.pool_job WHERE state = 'TAKEN')

-- name: start_report
UPDATE ftran.pool_run AS r
   SET reports = reports || jsonb_build_object(ticket, jsonb_build_object('worker', name, 'pid', backend_pid))
  FROM ftran.pool_job AS j JOIN ftran.pool_worker USING (worker_id)
 WHERE ticket = %(ticket)s AND r.run_id = j.run_id

-- name: add_to_report
UPDATE ftran.pool_run
   SET reports = jsonb_set(reports, ARRAY[%(ticket)s::text], reports -> %(ticket)s::text || %(facts)s)
 WHERE reports ? %(ticket)s::text

-- name: drop_reports
UPDATE ftran.pool_run SET reports = reports - %(tickets)s::text[] WHERE reports ?| %(tickets)s::text[]

-- name: stop_at_fault
-- A fault stops the file's other lanes, whether or not its run is there to hear of it.
UPDATE ftran.pool_run AS r SET stopped = true, fault = %(fault)s, fault_worker = worker
  FROM ftran.pool_job AS j
 WHERE ticket = %(ticket)s AND state = 'TAKEN' AND r.run_id = j.run_id AND fault IS NULL

-- name: join
INSERT INTO ftran.pool_worker (worker_id, pool, name, threads, timeout_seconds) VALUES (%s, %s, %s, %s, %s)

-- name: lost_workers
SELECT worker_id FROM ftran.pool_worker EXCEPT SELECT worker_id FROM ftran.live_worker
