-- Held files, the decisions on them, and full snapshots. docs/guards.md describes them.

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
