-- What `find`, `reconcile` and `erase` keep, and who marked records. docs/tables.md describes them.

-- The fields by which a file's records are indexed, and the keys of its request type that chose them.
CREATE TABLE ftran.search_file (
    file_id   bigint PRIMARY KEY,
    fields    text NOT NULL,
    chosen_by text NOT NULL
);

-- Eight bytes for each value: its record's number and its hash. The hash's first bits give the page.
CREATE TABLE ftran.search_page (
    page_no smallint NOT NULL,
    file_id bigint NOT NULL,
    entries bytea NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX search_page_by_number ON ftran.search_page (page_no, file_id);
ALTER TABLE ftran.search_page ALTER entries SET STORAGE EXTERNAL;

ALTER TABLE ftran.file_request
    ADD revision  bigint NOT NULL DEFAULT 0,
    ADD erased_at timestamptz;

-- Whatever changes a record also sets its file's counts, in the same transaction.
CREATE FUNCTION ftran.revise_file() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.revision := OLD.revision + 1;
    RETURN NEW;
END $$;
CREATE TRIGGER revise_file BEFORE UPDATE OF state, processed, failed, skipped, erased_at ON ftran.file_request
    FOR EACH ROW EXECUTE FUNCTION ftran.revise_file();

-- `figures` hold while `revisions` is the sum of those of the file and its relatives, and for ever once it is purged.
CREATE TABLE ftran.file_figures (
    file_id   bigint PRIMARY KEY,
    totals    jsonb NOT NULL,
    erased    jsonb NOT NULL DEFAULT '{}',
    revisions bigint,
    figures   jsonb,
    is_final  boolean NOT NULL DEFAULT false
);
CREATE INDEX file_request_by_day ON ftran.file_request (accepted_at);

-- It holds no hash of the code, since a short code would soon be guessed from one.
CREATE TABLE ftran.erasure (
    erasure_id  text PRIMARY KEY,
    erased_at   timestamptz NOT NULL,
    actor       text NOT NULL,
    ticket      text NOT NULL,
    entity      text NOT NULL,
    removed     jsonb NOT NULL
);
CREATE TABLE ftran.erased_records (
    file_id    bigint NOT NULL REFERENCES ftran.file_request,
    erasure_id text NOT NULL REFERENCES ftran.erasure,
    records    int4multirange NOT NULL,
    PRIMARY KEY (file_id, erasure_id)
);

-- The applied ones that were erased before their type had its present record_id, and so have no id.
CREATE TABLE ftran.erased_digest (
    request_type text NOT NULL,
    file_id      bigint NOT NULL,
    record_no    integer NOT NULL,
    digest       bigint NOT NULL
);
CREATE INDEX erased_digest_of_type ON ftran.erased_digest (request_type);

CREATE TABLE ftran.record_mark (
    file_id     bigint NOT NULL REFERENCES ftran.file_request,
    marked_at   timestamptz DEFAULT clock_timestamp(),
    actor       text NOT NULL,
    from_status ftran.record_status,
    to_status   ftran.record_status NOT NULL,
    reason      text,
    records     int4multirange NOT NULL
);
CREATE INDEX record_mark_of_file ON ftran.record_mark (file_id);
INSERT INTO ftran.record_mark
SELECT file_id, NULL, ignored_by, NULL, 'IGNORE', NULL, range_agg(int4range(record_no, record_no, '[]'))
  FROM ftran.file_request_detail WHERE status <> 'PROCESSED' AND ignored_by IS NOT NULL GROUP BY file_id, ignored_by;

-- Without the white space around it, as a field is read.
CREATE FUNCTION ftran.trimmed(cell text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN btrim(cell, E' \t\n\013\f\r\u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009'
                   '\u200a\u2028\u2029\u202f\u205f\u3000');

CREATE OR REPLACE VIEW ftran.file_request_record AS
SELECT d.file_id, d.record_no, d.line, d.status,
       coalesce(
           (SELECT jsonb_object_agg(name, ftran.trimmed(CASE WHEN place ? 'length'
                       THEN substr(cells ->> (place ->> 'cell')::int,
                                   coalesce((place ->> 'start')::int, 0) + 1, (place ->> 'length')::int)
                       ELSE cells ->> (place ->> 'cell')::int END))
              FROM (SELECT ftran.request_cells(d.request) AS cells OFFSET 0) AS c,
                   jsonb_each(f.layout -> 'places') AS p (name, place)),
           jsonb_build_object('payload', ftran.request_cells(d.request))) AS request,
       d.error_field, d.error_message, d.errors, d.retry_count, d.corrected_by
  FROM ftran.file_request_detail AS d
  JOIN ftran.file_request AS f USING (file_id);
