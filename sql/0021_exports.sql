-- Files that go out. docs/exports.md describes them.

CREATE TABLE ftran.export_state (
    export          text PRIMARY KEY,
    -- A counter in a row goes back with its transaction, so the numbers have no gaps.
    last_sequence   bigint NOT NULL DEFAULT 0,
    scheduled_until timestamptz,
    -- Why nothing is made until a person gives the next number.
    doubt           text,
    fault_code      text,
    fault_message   text,
    fault_hint      text,
    fault_since     timestamptz
);

CREATE TABLE ftran.export_file (
    export_id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token        uuid NOT NULL UNIQUE,
    export       text NOT NULL,
    sequence     bigint NOT NULL,
    layout       text NOT NULL,
    path         text NOT NULL,
    file_name    text NOT NULL,
    -- The file that it answers.
    file_id      bigint,
    made_at      timestamptz NOT NULL,
    actor        text NOT NULL,
    records      bigint NOT NULL DEFAULT 0,
    size_bytes   bigint NOT NULL DEFAULT 0,
    sha256       text,
    encrypted    boolean NOT NULL,
    signed       boolean NOT NULL,
    checksum     boolean NOT NULL,
    event_id     uuid UNIQUE REFERENCES ftran.outbox_event ON DELETE SET NULL,
    -- For each try, the hidden name of each of its files. While renaming_in names the folder, one of the
    -- last try that is gone has been renamed.
    hidden       jsonb NOT NULL DEFAULT '[]',
    renaming_in  text,
    sent_at      timestamptz,
    dismissed_at timestamptz,
    UNIQUE (export, sequence),
    UNIQUE (file_id, export)
);

-- Its bytes as they are delivered. They go when a purge takes its event.
CREATE TABLE ftran.export_chunk (
    event_id uuid NOT NULL REFERENCES ftran.outbox_event ON DELETE CASCADE,
    chunk_no integer NOT NULL,
    chunk    bytea NOT NULL,
    PRIMARY KEY (event_id, chunk_no)
);
ALTER TABLE ftran.export_chunk ALTER chunk SET STORAGE EXTERNAL;

-- A file gets its row before it is closed, and the transaction that makes its acknowledgement settles that.
CREATE TABLE ftran.acknowledgement (
    file_id       bigint NOT NULL REFERENCES ftran.file_request,
    export        text NOT NULL,
    is_due        boolean NOT NULL DEFAULT true,
    fault_code    text,
    fault_message text,
    fault_hint    text,
    PRIMARY KEY (file_id, export)
);
CREATE INDEX acknowledgement_due ON ftran.acknowledgement (export, file_id) WHERE is_due;

-- For an export's query: the file that is being made.
CREATE VIEW ftran.this_export AS
SELECT export, sequence, file_name, made_at, file_id FROM ftran.export_file
 WHERE export_id = nullif(current_setting('ftran.export_id', true), '')::bigint;
