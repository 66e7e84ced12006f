-- A file's state, kind and place in the order, and what tells a record that comes again.
-- docs/tables.md describes them.

CREATE SEQUENCE ftran.file_tick;
CREATE SEQUENCE ftran.hash_target AS integer;

-- Digits, or a date whose order of parts is sure, with its time of day as the fraction.
CREATE FUNCTION ftran.sequence_number(sequence text) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT CASE
    WHEN sequence ~ '^[0-9]{1,100}$' THEN sequence::numeric
    WHEN iso IS NOT NULL THEN (iso[1] || lpad(iso[2], 2, '0') || lpad(iso[3], 2, '0') || '.'
                               || concat_time)::numeric
    WHEN month > 0 THEN (named[3] || lpad((month / 4 + 1)::text, 2, '0') || lpad(named[1], 2, '0'))::numeric END
  FROM regexp_match(sequence, '^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ]([0-9]{1,2})([0-9:.]{0,20}))?') AS iso,
       regexp_match(lower(sequence), '^([0-9]{1,2})[- ]([a-z]{3})[a-z]*[- ]([0-9]{4})$') AS named,
       strpos('jan feb mar apr may jun jul aug sep oct nov dec', named[2]) AS month,
       coalesce(lpad(iso[4], 2, '0') || translate(iso[5], ':.', ''), '0') AS concat_time);

ALTER TABLE ftran.file_request
    ADD state             text,
    ADD kind              text NOT NULL DEFAULT 'regular',
    ADD start_tick        bigint,
    ADD first_applied_tick bigint,
    ADD last_applied_tick bigint,
    ADD end_tick          bigint,
    ADD sequence_number   numeric GENERATED ALWAYS AS (ftran.sequence_number(sequence)) STORED,
    ADD restarts_sequence boolean NOT NULL DEFAULT false,
    ADD allow_duplicate   boolean NOT NULL DEFAULT false,
    ADD is_empty          boolean NOT NULL DEFAULT false,
    ADD compared_by       text,
    ADD sample_no         integer,
    ADD sampled           bigint,
    ADD ids_by            text,
    ADD ids_indexed_by    text NOT NULL DEFAULT '';

UPDATE ftran.file_request AS f
   SET state = CASE WHEN undone_at IS NOT NULL THEN 'UNDONE'
                    WHEN error_code IN ('CANCELLED', 'DECLINED') THEN error_code
                    WHEN status IN ('ERROR', 'REJECT') THEN 'FAILED'
                    WHEN status = 'HELD' THEN 'HELD'
                    WHEN status = 'PENDING' AND error_code <> 'FEED_BLOCKED' THEN 'STOPPED'
                    WHEN status = 'PENDING' AND started_at IS NOT NULL THEN 'RUNNING'
                    WHEN (status = 'PENDING' OR (pending > 0 AND processed = 0)) AND EXISTS (
                        SELECT FROM ftran.file_hold WHERE file_id = f.file_id AND decision = 'APPROVED') THEN 'APPROVED'
                    WHEN status = 'COMPLETE' THEN 'COMPLETE'
                    WHEN merge_seconds > 0 AND merged_into IS NULL THEN 'INIT'
                    ELSE 'READY' END,
       kind = CASE WHEN corrects_file_id IS NULL THEN 'regular' ELSE 'correction' END,
       is_empty = coalesce(size_bytes = 0, false),
       allow_duplicate = coalesce(feed = 'ingest', false) OR EXISTS (
           SELECT FROM ftran.batch_run WHERE batch_id = f.batch_id AND parameters ? 'allow_duplicate'),
       start_tick = ticks[1], first_applied_tick = ticks[2], last_applied_tick = ticks[3], end_tick = ticks[4]
  FROM (SELECT file_id, array_agg(tick ORDER BY step) AS ticks
          FROM (SELECT file_id, step,
                       CASE WHEN moment IS NOT NULL THEN row_number() OVER (ORDER BY moment, file_id, step) END AS tick
                  FROM ftran.file_request,
                       unnest(ARRAY[started_at, first_applied_at, last_applied_at, ended_at])
                           WITH ORDINALITY AS moments (moment, step)) AS numbered
         GROUP BY file_id) AS of_files
 WHERE of_files.file_id = f.file_id;
SELECT setval('ftran.file_tick', 4 * count(*) + 1) FROM ftran.file_request;

ALTER TABLE ftran.file_request
    ALTER state SET NOT NULL,
    ADD CONSTRAINT state_gives_status CHECK (CASE
        WHEN state IN ('INIT', 'READY', 'RUNNING', 'STOPPED') THEN status = 'PENDING'
        WHEN state IN ('HELD', 'COMPLETE') THEN status = state
        WHEN state IN ('CANCELLED', 'DECLINED') THEN status = 'ERROR'
        WHEN state = 'APPROVED' THEN status IN ('PENDING', 'COMPLETE')
        WHEN state = 'FAILED' THEN status IN ('ERROR', 'REJECT')
        ELSE state = 'UNDONE' AND status IN ('COMPLETE', 'ERROR') END),
    -- A correction whose kind is not known was refused first, or is older than kinds.
    ADD CONSTRAINT correction_names_its_file CHECK (CASE
        WHEN corrects_file_id IS NULL THEN kind = 'regular' ELSE kind IN ('rejects', 'whole', 'correction') END);

CREATE INDEX file_request_by_start ON ftran.file_request (request_type, start_tick);
CREATE INDEX file_request_by_number ON ftran.file_request (request_type, feed, sequence_number)
    WHERE sequence_number IS NOT NULL;
CREATE INDEX file_request_restarts ON ftran.file_request (request_type, feed) WHERE restarts_sequence;
CREATE INDEX file_request_by_bytes ON ftran.file_request (sha256);
CREATE INDEX file_request_approved ON ftran.file_request (request_type) WHERE state = 'APPROVED';
CREATE INDEX file_request_by_sample ON ftran.file_request (sample_no) WHERE sample_no IS NOT NULL;
CREATE INDEX file_request_undigested ON ftran.file_request (request_type, total)
    WHERE compared_by IS NULL AND total > 0;
CREATE INDEX file_request_unsampled ON ftran.file_request (request_type)
    WHERE sampled IS DISTINCT FROM total - failed - skipped AND purged_at IS NULL AND feed IS DISTINCT FROM 'ingest'
      AND start_tick IS NOT NULL AND total > 0;
CREATE INDEX file_request_by_ids ON ftran.file_request (request_type, ids_indexed_by)
    WHERE start_tick IS NOT NULL AND purged_at IS NULL;

-- The files of a merged job start and end together. `state` has fewer words than `file_state`.
CREATE OR REPLACE VIEW ftran.job AS
SELECT f.file_id, f.request_type, f.file_name, f.actor, f.ticket, f.accepted_at,
       CASE WHEN job.files > 1 THEN f.merged_into END AS merged_into,
       CASE WHEN file_state NOT IN ('APPROVED', 'DECLINED', 'UNDONE') THEN file_state
            WHEN f.status = 'PENDING' THEN 'READY' WHEN f.status = 'COMPLETE' THEN 'COMPLETE'
            ELSE 'CANCELLED' END AS state,
       CASE WHEN is_apart THEN f.error_message ELSE job.stopped_by END AS cause,
       job.started_at,
       CASE WHEN f.status IN ('ERROR', 'REJECT') THEN f.ended_at
            WHEN job.has_ended AND f.status <> 'HELD' THEN job.ended_at END AS ended_at,
       file_state
  FROM ftran.file_request AS f,
       LATERAL (SELECT count(*) AS files, bool_and(m.ended_at IS NOT NULL) AS has_ended,
                       min(m.started_at) AS started_at, max(m.ended_at) AS ended_at,
                       min(m.error_message) FILTER (WHERE m.state = 'STOPPED') AS stopped_by
                  FROM ftran.file_request AS m
                 WHERE m.file_id = f.file_id OR m.merged_into = f.merged_into) AS job,
       LATERAL (SELECT f.state IN ('HELD', 'FAILED', 'CANCELLED', 'DECLINED', 'UNDONE')) AS own (is_apart),
       LATERAL (SELECT CASE WHEN is_apart OR job.files = 1 OR job.has_ended THEN f.state
                            WHEN job.stopped_by IS NOT NULL THEN 'STOPPED'
                            WHEN job.started_at IS NOT NULL THEN 'RUNNING'
                            ELSE f.state END) AS merged (file_state);

ALTER TABLE ftran.file_hold
    ADD reason        text NOT NULL DEFAULT 'HELD',
    ADD choice        text CHECK (choice IN ('new', 'all', 'restart_sequence')),
    ADD in_background boolean NOT NULL DEFAULT false;
UPDATE ftran.file_hold AS h SET in_background = true
 WHERE decision = 'APPROVED' AND EXISTS (
       SELECT FROM ftran.action_log
        WHERE action = 'approve_file' AND actor = h.decided_by AND facts ->> 'file_id' = h.file_id::text);

-- An IGNORE record was given up by a person, was replaced, or else was left by a cancel and is outstanding.
ALTER TABLE ftran.file_request_detail
    ADD ignored_by          text,
    ADD corrected_by_record integer,
    ADD replaced_status     ftran.record_status;
UPDATE ftran.file_request_detail AS d SET ignored_by = 'an operator'
  FROM ftran.file_request AS f
 WHERE f.file_id = d.file_id AND d.status <> 'PROCESSED' AND d.status = 'IGNORE' AND d.corrected_by IS NULL
   AND NOT (f.state IN ('CANCELLED', 'DECLINED', 'UNDONE')
            AND coalesce(d.errors -> 0 ->> 'code', 'MALFORMED') IN ('MALFORMED', 'HELD_BACK', 'PASSING_FAULT'))
   AND NOT EXISTS (SELECT FROM ftran.file_request WHERE corrects_file_id = f.file_id AND undo_conflicts = 0);

-- A record that stands for an earlier one, its root: a row of a correction, or a copy that `approve --new` found.
CREATE TABLE ftran.record_tie (
    file_id        bigint NOT NULL,
    record_no      integer NOT NULL,
    root_file_id   bigint NOT NULL,
    root_record_no integer NOT NULL,
    equals_file_id bigint,
    PRIMARY KEY (file_id, record_no, root_file_id)
);
CREATE INDEX record_tie_by_root ON ftran.record_tie (root_file_id, root_record_no);

-- A record that is tried again out of its turn, or under the idempotency key of an earlier one.
CREATE TABLE ftran.record_retry (
    file_id   bigint NOT NULL,
    record_no integer NOT NULL,
    forced    boolean NOT NULL DEFAULT false,
    post_key  text,
    PRIMARY KEY (file_id, record_no)
);
INSERT INTO ftran.record_retry (file_id, record_no)
SELECT file_id, record_no FROM ftran.file_request_detail WHERE status <> 'PROCESSED' AND status = 'RETRY';

-- The records that an undo did not wholly take back. Number 0 stands for any of the file's.
CREATE TABLE ftran.record_undo (
    file_id   bigint NOT NULL,
    record_no integer NOT NULL,
    in_part   boolean NOT NULL,
    PRIMARY KEY (file_id, record_no)
);
INSERT INTO ftran.record_undo SELECT file_id, 0, true FROM ftran.file_request WHERE undo_conflicts > 0;

-- What other records decide about a file's waiting ones. Each run works it out anew, in the type's turn.
CREATE TABLE ftran.record_verdict (
    file_id   bigint NOT NULL,
    record_no integer NOT NULL,
    code      text NOT NULL,
    message   text NOT NULL,
    detail    text
);
CREATE INDEX record_verdict_of_file ON ftran.record_verdict (file_id, record_no);
CREATE TABLE ftran.record_replacement (
    file_id       bigint NOT NULL,
    record_no     integer NOT NULL,
    old_file_id   bigint NOT NULL,
    old_record_no integer NOT NULL
);
CREATE INDEX record_replacement_of_file ON ftran.record_replacement (file_id);
-- Records of one file that share an id, which the first of them stands for.
CREATE TABLE ftran.record_repeat (
    file_id   bigint NOT NULL,
    record_no integer NOT NULL,
    first_no  integer NOT NULL,
    fate      text CHECK (fate IN ('applied', 'waiting')),
    hashes    text,
    PRIMARY KEY (file_id, record_no)
);
CREATE INDEX record_repeat_decided ON ftran.record_repeat (file_id, first_no) WHERE fate IS NOT NULL;

-- A hash of each record's values, as Parquet blocks. `compared_by` names the fields that went into it.
CREATE TABLE ftran.record_digests (
    file_id     bigint NOT NULL,
    compared_by text NOT NULL,
    block_no    integer NOT NULL,
    block       bytea NOT NULL
);
CREATE INDEX record_digests_of_file ON ftran.record_digests (file_id, block_no);
ALTER TABLE ftran.record_digests ALTER block SET STORAGE EXTERNAL;

-- The hashes of each record's id and values. They outlive the records.
CREATE TABLE ftran.record_ids (
    block_id integer PRIMARY KEY DEFAULT nextval('ftran.hash_target'),
    file_id  bigint NOT NULL,
    block    bytea NOT NULL
);
CREATE INDEX record_ids_of_file ON ftran.record_ids (file_id);
ALTER TABLE ftran.record_ids ALTER block SET STORAGE EXTERNAL;

-- Sorted runs of hashes, in pages. A B-tree with a row for each would double the cost of a run.
CREATE TABLE ftran.hash_run (
    run_id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope    text NOT NULL,
    size     integer NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    bounds   bytea NOT NULL
);
CREATE INDEX hash_run_of_scope ON ftran.hash_run (scope);
CREATE TABLE ftran.hash_page (
    run_id  bigint NOT NULL,
    page_no integer NOT NULL,
    lows    bytea NOT NULL,
    rest    bytea NOT NULL,
    PRIMARY KEY (run_id, page_no)
);
-- A search reads `lows` alone, so those stay in the row, and the rest goes out of it.
ALTER TABLE ftran.hash_page ALTER lows SET STORAGE PLAIN, ALTER rest SET STORAGE EXTERNAL;
