-- Uploads, merged jobs and the list of request types. docs/portal.md describes them.

-- An upload lies in no folder, so its bytes are kept here.
CREATE TABLE ftran.file_request_original (
    file_id  bigint NOT NULL REFERENCES ftran.file_request DEFERRABLE INITIALLY DEFERRED,
    chunk_no integer NOT NULL,
    chunk    bytea NOT NULL,
    PRIMARY KEY (file_id, chunk_no)
);
ALTER TABLE ftran.file_request_original ALTER chunk SET STORAGE EXTERNAL;

-- The original holds every value of the records, so it goes when they do.
CREATE FUNCTION ftran.forget_upload() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ftran.file_request_original WHERE file_id = NEW.file_id;
    NEW.email := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER forget_upload BEFORE UPDATE OF emptied_at ON ftran.file_request
    FOR EACH ROW WHEN (NEW.uploaded AND NEW.emptied_at IS NOT NULL) EXECUTE FUNCTION ftran.forget_upload();

CREATE TABLE ftran.request_type (
    request_type text PRIMARY KEY,
    description  text NOT NULL,
    column_names text[] NOT NULL
);

-- Each file as its uploader sees it. The files of a merged job start and end together.
CREATE VIEW ftran.job AS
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
