-- What ftran remembers of drop folders. docs/tables.md describes it.

ALTER TABLE ftran.file_request
    ADD left_in_folder boolean NOT NULL DEFAULT false,
    ADD grew_from      bigint REFERENCES ftran.file_request,
    ADD cut_record     integer;
CREATE INDEX file_request_by_origin ON ftran.file_request (origin, file_name, file_id) WHERE origin IS NOT NULL;

-- A file with no proof of its end, and where its original lies while its sender may still go on.
CREATE TABLE ftran.watched_file (
    file_id   bigint PRIMARY KEY REFERENCES ftran.file_request,
    folder    text NOT NULL,
    file_name text NOT NULL,
    to_remove boolean NOT NULL,
    -- It has grown, and is on its way back to the drop folder.
    has_grown boolean NOT NULL DEFAULT false,
    since     timestamptz NOT NULL DEFAULT now(),
    look_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX watched_file_by_place ON ftran.watched_file (folder, file_name);
CREATE INDEX watched_file_grown ON ftran.watched_file (file_id) WHERE has_grown;

CREATE TABLE ftran.untaken_file (
    feed       text NOT NULL,
    file_name  text NOT NULL,
    reason     text NOT NULL,
    message    text NOT NULL,
    since      timestamptz NOT NULL DEFAULT now(),
    is_overdue boolean NOT NULL DEFAULT false,
    PRIMARY KEY (feed, file_name)
);
