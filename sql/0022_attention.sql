-- What the portal's Overview lists, and what became of an operator's action. docs/tables.md describes them.

-- `undo_left` has the first conflicts of each table, without their values.
ALTER TABLE ftran.file_request
    ADD dismissed_by text,
    ADD dismissed_at timestamptz,
    ADD undo_left    jsonb;
CREATE INDEX file_request_refused ON ftran.file_request (file_id) WHERE state = 'FAILED' AND dismissed_at IS NULL;
CREATE INDEX file_request_with_failed ON ftran.file_request (file_id)
 WHERE failed > 0 AND purged_at IS NULL AND state IN ('COMPLETE', 'CANCELLED') AND feed IS DISTINCT FROM 'ingest';
CREATE INDEX batch_run_of_feed_name ON ftran.batch_run ((parameters ->> 'feed_name'), batch_id)
 WHERE parameters ? 'feed_name';

-- A file's last action from the portal, while it goes on or if it ended badly after its request was answered.
-- `stood` is the file's state and counts then. Once they move, the row says nothing of the present.
CREATE TABLE ftran.file_task (
    file_id       bigint PRIMARY KEY REFERENCES ftran.file_request ON DELETE CASCADE,
    action        text NOT NULL,
    actor         text NOT NULL,
    pid           integer NOT NULL,
    started_at    timestamptz NOT NULL DEFAULT now(),
    stood         text NOT NULL,
    error_code    text,
    error_message text,
    error_hint    text
);
