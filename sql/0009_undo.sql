-- Undoing a file. See docs/undo.md.

-- An undone file keeps its status and its counts. untracked_writes is null for a file older than the column.
ALTER TABLE ftran.file_request
    ADD untracked_writes text[],
    ADD first_applied_at timestamptz,
    ADD last_applied_at  timestamptz,
    ADD undone_at        timestamptz,
    ADD undone_by        text,
    ADD undo_conflicts   bigint,
    ADD CHECK (num_nulls(undone_at, undone_by, undo_conflicts) IN (0, 3));
ALTER TABLE ftran.file_request ALTER untracked_writes SET DEFAULT '{}';

ALTER TABLE ftran.history_change_set ADD undoes_file_id bigint;

CREATE FUNCTION ftran.is_tracked(relation oid) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT count(*) = 4 FROM pg_catalog.pg_trigger
         WHERE tgrelid = relation AND starts_with(tgname, 'ftran_history_') AND tgenabled IN ('A', 'O'));

-- Adds to `known` the tables without history that the open transaction has written, by whatever means.
-- A lock shows a write that was not rolled back, and the counters show that it reached a row.
CREATE FUNCTION ftran.with_untracked_writes(known text[]) RETURNS text[] LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN known || ARRAY(
        WITH held AS (
            SELECT relation, mode FROM pg_locks
             WHERE pid = pg_backend_pid() AND relation >= 16384
               AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock'))
        SELECT DISTINCT root::text
          FROM held,
               LATERAL (SELECT oid, relkind, relnamespace, relpersistence FROM pg_class
                         WHERE oid = held.relation OFFSET 0) AS c,
               coalesce(pg_partition_root(c.oid), c.oid::regclass) AS root
         WHERE c.relkind IN ('r', 'f') AND c.relpersistence <> 't' AND c.relnamespace <> 'ftran'::regnamespace
           AND root::text <> ALL(known)
           AND (mode = 'AccessExclusiveLock' OR c.relkind = 'f' OR NOT current_setting('track_counts')::boolean
                OR pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid)
                   + pg_stat_get_xact_tuples_deleted(c.oid) > 0)
           AND NOT ftran.is_tracked(c.oid)
           AND NOT (root IN (SELECT relation FROM held) AND ftran.is_tracked(root)));
END $$;

-- As before, with an undo as a job's cause.
CREATE OR REPLACE VIEW ftran.job AS
SELECT f.file_id, f.request_type, f.file_name, f.actor, f.ticket, f.accepted_at,
       CASE WHEN job.files > 1 THEN f.merged_into END AS merged_into,
       CASE WHEN f.error_code = 'CANCELLED' OR (f.error_code = 'UNDONE' AND f.status = 'ERROR') THEN 'CANCELLED'
            WHEN f.status IN ('ERROR', 'REJECT') THEN 'FAILED'
            WHEN job.has_ended THEN 'COMPLETE'
            WHEN job.stopped_by IS NOT NULL THEN 'STOPPED'
            WHEN job.started_at IS NOT NULL THEN 'RUNNING'
            WHEN f.merge_seconds > 0 AND f.merged_into IS NULL THEN 'INIT'
            ELSE 'READY' END AS state,
       CASE WHEN f.status IN ('ERROR', 'REJECT') OR f.undone_at IS NOT NULL THEN f.error_message
            ELSE job.stopped_by END AS cause,
       job.started_at,
       CASE WHEN f.status IN ('ERROR', 'REJECT') THEN f.ended_at WHEN job.has_ended THEN job.ended_at END AS ended_at
  FROM ftran.file_request AS f,
       LATERAL (SELECT count(*) AS files, bool_and(m.status <> 'PENDING') AS has_ended,
                       min(m.started_at) AS started_at, max(m.ended_at) AS ended_at,
                       min(m.error_message) FILTER (
                           WHERE m.status = 'PENDING' AND m.error_code <> 'FEED_BLOCKED'
                             AND b.status IS DISTINCT FROM 'RUNNING') AS stopped_by
                  FROM ftran.file_request AS m LEFT JOIN ftran.batch_run AS b USING (batch_id)
                 WHERE m.file_id = f.file_id OR m.merged_into = f.merged_into) AS job;
