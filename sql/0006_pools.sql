-- Worker pools. work_unit stays the truth: these tables only say who is at work on it.

CREATE TABLE ftran.pool_worker (
    worker_id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pool        text NOT NULL,
    name        text NOT NULL,
    threads     integer NOT NULL,
    backend_pid integer NOT NULL DEFAULT pg_backend_pid(),
    alive_until timestamptz NOT NULL
);

-- A killed worker loses its session at once. A paused or cut-off one runs out of time.
CREATE VIEW ftran.live_worker AS
SELECT * FROM ftran.pool_worker
 WHERE alive_until > clock_timestamp() AND backend_pid IN (SELECT pid FROM pg_stat_activity);

-- A file that was handed to a pool, with the terms of the run that did so.
CREATE TABLE ftran.pool_run (
    file_id      bigint PRIMARY KEY REFERENCES ftran.file_request ON DELETE CASCADE,
    request_type text NOT NULL UNIQUE,
    pool         text NOT NULL,
    lanes        integer NOT NULL,
    actor        text NOT NULL,
    settings     jsonb NOT NULL,
    error_limit  bigint,
    search_path  text NOT NULL,
    time_zone    text NOT NULL,
    stopped      boolean NOT NULL DEFAULT false
);

-- The right to apply one lane. A ticket is taken once, and the lane gets its next when this one is gone.
CREATE TABLE ftran.pool_job (
    ticket    integer GENERATED ALWAYS AS IDENTITY (CYCLE) PRIMARY KEY,
    file_id   bigint NOT NULL REFERENCES ftran.pool_run ON DELETE CASCADE,
    lane      integer NOT NULL,
    state     text NOT NULL DEFAULT 'QUEUED' CHECK (state IN ('QUEUED', 'TAKEN', 'ENDED', 'LOST')),
    worker_id bigint,
    worker    text,
    begun     boolean NOT NULL DEFAULT false,
    done      bigint NOT NULL DEFAULT 0,
    cause     text,
    fault     json,
    UNIQUE (file_id, lane)
);

-- Each session that works for a ticket holds this lock.
CREATE VIEW ftran.pool_session AS
SELECT objid::bigint AS ticket, pid FROM pg_locks
 WHERE locktype = 'advisory' AND classid = 1718907490 AND objsubid = 2
   AND database = (SELECT oid FROM pg_database WHERE datname = current_database());

-- The queue: the installed Procrastinate's own schema, which keeps no version of itself.
CREATE TABLE ftran.queue_version (procrastinate text NOT NULL);
INSERT INTO ftran.queue_version VALUES ('{procrastinate_version}');

SELECT set_config('ftran.search_path', current_setting('search_path'), true);
SET LOCAL search_path = ftran;

{procrastinate_schema}

-- Its triggers must find their tables whoever deletes a job.
DO $$
DECLARE one regprocedure;
BEGIN
    FOR one IN SELECT oid FROM pg_proc
                WHERE pronamespace = 'ftran'::regnamespace AND starts_with(proname, 'procrastinate_')
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = ftran', one);
    END LOOP;
END $$;

SELECT set_config('search_path', current_setting('ftran.search_path'), true);
