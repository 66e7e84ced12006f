-- Manifests, which let a restored database catch up with its archive. docs/recovery.md describes them.

ALTER TABLE ftran.file_request
    ADD decrypted       boolean,
    ADD original_is_due boolean NOT NULL DEFAULT false,
    ADD manifest_is_due boolean NOT NULL DEFAULT false;
ALTER TABLE ftran.file_request ALTER manifest_is_due SET DEFAULT true;
CREATE INDEX file_request_manifest_due ON ftran.file_request (file_id) WHERE manifest_is_due;

-- Whatever changes a record also sets its file's counts, in the same transaction.
CREATE FUNCTION ftran.note_manifest_due() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.manifest_is_due := true;
    RETURN NEW;
END $$;
CREATE TRIGGER note_manifest_due
    BEFORE UPDATE OF state, processed, failed, skipped, services_version, rejects_written_at ON ftran.file_request
    FOR EACH ROW WHEN (NOT OLD.manifest_is_due) EXECUTE FUNCTION ftran.note_manifest_due();

ALTER TABLE ftran.request_type_version ADD in_journals text[] NOT NULL DEFAULT '{}';
CREATE INDEX ingest_key_of_file ON ftran.ingest_key (file_id);

-- An archive's manifests are numbered without gaps. One above last_no is news to this database.
CREATE TABLE ftran.journal (
    name    text PRIMARY KEY,
    archive text NOT NULL,
    last_no bigint NOT NULL DEFAULT 0,
    rest_until timestamptz NOT NULL DEFAULT '-infinity'
);

-- Manifests that have their place in the order, and are not yet in their archive.
CREATE TABLE ftran.journal_queue (
    place   bigint PRIMARY KEY,
    journal text NOT NULL,
    token   text NOT NULL,
    file_id bigint,
    entry   bytea NOT NULL
);
CREATE INDEX journal_queue_of_journal ON ftran.journal_queue (journal, place);

-- One row. A restore changes `installation` or, if it is of the server's files, the server's start.
-- So the archives need a look only when one of those is not as it was at the last.
CREATE TABLE ftran.journal_owner (
    owner_id             text NOT NULL,
    key                  bytea NOT NULL,
    installation         text,
    server_start         timestamptz,
    last_undated_change_set bigint NOT NULL
);
CREATE UNIQUE INDEX journal_owner_is_one ON ftran.journal_owner ((true));

CREATE FUNCTION ftran.installation() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat_ws(' ', system_identifier, d.oid, pg_catalog.pg_relation_filenode('ftran.journal_owner'))
          FROM pg_catalog.pg_control_system(), pg_catalog.pg_database AS d WHERE datname = current_database());

-- Each dump of an older release gets the same id again, and so finds that manifests were written since.
INSERT INTO ftran.journal_owner
SELECT left(encode(sha256(convert_to(coalesce(first_file, gen_random_uuid()::text), 'UTF8')), 'hex'), 12),
       sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())),
       ftran.installation(), CASE WHEN first_file IS NULL THEN pg_postmaster_start_time() END,
       (SELECT coalesce(max(change_set_id), 0) FROM ftran.history_change_set)
  FROM (SELECT (SELECT extract(epoch FROM accepted_at)::text FROM ftran.file_request ORDER BY file_id LIMIT 1))
       AS oldest (first_file);
