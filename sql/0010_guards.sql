-- Held files, the decisions on them, and full snapshots. docs/guards.md describes them.

-- An upload-only file is judged when it is processed, so a HELD file may have ended before.
DO $$
DECLARE
    rule name;
BEGIN
    FOR rule IN SELECT conname FROM pg_catalog.pg_constraint
                 WHERE conrelid = 'ftran.file_request'::regclass AND contype = 'c'
                   AND pg_get_constraintdef(oid) ~ 'PENDING.*(REJECT|ended_at)' LOOP
        EXECUTE format('ALTER TABLE ftran.file_request DROP CONSTRAINT %I', rule);
    END LOOP;
END $$;
ALTER TABLE ftran.file_request
    ADD CONSTRAINT file_request_status_check CHECK (status IN ('PENDING', 'HELD', 'COMPLETE', 'ERROR', 'REJECT')),
    ADD CONSTRAINT file_request_end_check CHECK (status = 'HELD' OR (status = 'PENDING') = (ended_at IS NULL)),
    ADD CONSTRAINT file_request_held_check CHECK (status <> 'HELD' OR processed = 0);
CREATE INDEX file_request_held ON ftran.file_request (request_type) WHERE status = 'HELD';

CREATE TABLE ftran.file_hold (
    hold_id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    file_id    bigint NOT NULL REFERENCES ftran.file_request,
    held_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    preview    jsonb NOT NULL,
    decision   text CHECK (decision IN ('APPROVED', 'DECLINED')),
    decided_by text,
    decided_at timestamptz,
    CHECK (num_nulls(decision, decided_by, decided_at) IN (0, 3))
);
CREATE INDEX file_hold_of_file ON ftran.file_hold (file_id);
CREATE UNIQUE INDEX file_hold_undecided ON ftran.file_hold (file_id) WHERE decision IS NULL;

-- The rows that a snapshot lacks are found before it is applied, and only those are ever ended.
CREATE TABLE ftran.file_snapshot (
    file_id    bigint PRIMARY KEY REFERENCES ftran.file_request,
    rows_ended bigint,
    applied_at timestamptz
);
CREATE INDEX file_snapshot_due ON ftran.file_snapshot (file_id) WHERE applied_at IS NULL;
CREATE TABLE ftran.file_snapshot_missing (
    file_id bigint NOT NULL,
    key     text[] NOT NULL
);
CREATE INDEX file_snapshot_missing_of_file ON ftran.file_snapshot_missing (file_id);

-- A file that is given up, rolled back or undone ends nobody, whatever becomes of its records later.
CREATE FUNCTION ftran.forget_snapshot() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ftran.file_snapshot_missing WHERE file_id = NEW.file_id;
    DELETE FROM ftran.file_snapshot WHERE file_id = NEW.file_id AND applied_at IS NULL;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_snapshot AFTER UPDATE OF status, error_code ON ftran.file_request
    FOR EACH ROW WHEN (NEW.status <> 'PENDING' AND NEW.error_code IS NOT NULL) EXECUTE FUNCTION ftran.forget_snapshot();

-- A preview's examples quote the records, so they go when those do.
CREATE FUNCTION ftran.forget_examples() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ftran.file_hold
       SET preview = jsonb_set(preview, '{tables}', (
               SELECT coalesce(jsonb_agg(one - 'examples'), '[]') FROM jsonb_array_elements(preview -> 'tables') AS one))
     WHERE file_id = NEW.file_id;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_examples AFTER UPDATE OF emptied_at ON ftran.file_request
    FOR EACH ROW EXECUTE FUNCTION ftran.forget_examples();

CREATE OR REPLACE VIEW ftran.job AS
SELECT f.file_id, f.request_type, f.file_name, f.actor, f.ticket, f.accepted_at,
       CASE WHEN job.files > 1 THEN f.merged_into END AS merged_into,
       CASE WHEN f.error_code IN ('CANCELLED', 'DECLINED') OR (f.error_code = 'UNDONE' AND f.status = 'ERROR') THEN 'CANCELLED'
            WHEN f.status IN ('ERROR', 'REJECT') THEN 'FAILED'
            WHEN f.status = 'HELD' THEN 'HELD'
            WHEN job.has_ended THEN 'COMPLETE'
            WHEN job.stopped_by IS NOT NULL THEN 'STOPPED'
            WHEN job.started_at IS NOT NULL THEN 'RUNNING'
            WHEN f.merge_seconds > 0 AND f.merged_into IS NULL THEN 'INIT'
            ELSE 'READY' END AS state,
       CASE WHEN f.status IN ('ERROR', 'REJECT', 'HELD') OR f.error_code = 'UNDONE' THEN f.error_message
            ELSE job.stopped_by END AS cause,
       job.started_at,
       CASE WHEN f.status IN ('ERROR', 'REJECT') THEN f.ended_at
            WHEN job.has_ended AND f.status <> 'HELD' THEN job.ended_at END AS ended_at
  FROM ftran.file_request AS f,
       LATERAL (SELECT count(*) AS files, bool_and(m.ended_at IS NOT NULL) AS has_ended,
                       min(m.started_at) AS started_at, max(m.ended_at) AS ended_at,
                       min(m.error_message) FILTER (
                           WHERE m.status = 'PENDING' AND m.error_code <> 'FEED_BLOCKED'
                             AND b.status IS DISTINCT FROM 'RUNNING') AS stopped_by
                  FROM ftran.file_request AS m LEFT JOIN ftran.batch_run AS b USING (batch_id)
                 WHERE m.file_id = f.file_id OR m.merged_into = f.merged_into) AS job;
