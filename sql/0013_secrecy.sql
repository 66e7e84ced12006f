-- What ftran must remember to tell which columns hold secrets. docs/tables.md describes it.

-- A script's text cannot show all that it writes, and a function's shows nothing.
-- There is no unique key: two lanes would wait for each other on it, and a repeat does no harm.
CREATE TABLE ftran.written_table (
    request_type text NOT NULL,
    relation     regclass NOT NULL,
    column_names text[] NOT NULL
);
CREATE INDEX written_table_of_type ON ftran.written_table (request_type, relation);

CREATE FUNCTION ftran.note_written_table(code text, written regclass) RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names text[] := ARRAY(SELECT attname::text COLLATE "default" FROM pg_attribute
                           WHERE attrelid = written AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
BEGIN
    INSERT INTO ftran.written_table SELECT code, written, names
     WHERE NOT EXISTS (SELECT FROM ftran.written_table
                        WHERE request_type = code AND relation = written AND column_names = names);
END $$;

CREATE FUNCTION ftran.note_tracked_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ftran.note_written_table(request_type, NEW.relation) FROM ftran.file_request WHERE file_id = NEW.file_id;
    RETURN NULL;
END $$;
CREATE TRIGGER note_tracked_write AFTER INSERT ON ftran.history_change_set
    FOR EACH ROW WHEN (NEW.file_id IS NOT NULL) EXECUTE FUNCTION ftran.note_tracked_write();

-- Not to_regclass, which needs a right on the schema: a trigger may write where ftran may not look.
CREATE FUNCTION ftran.tables_named(names text[]) RETURNS SETOF regclass LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.oid::regclass
      FROM unnest(names) AS name, parse_ident(name) AS parts, pg_class AS c, pg_namespace AS n
     WHERE c.relname = parts[2]::name AND n.oid = c.relnamespace AND n.nspname = parts[1]::name
$$;

CREATE FUNCTION ftran.note_untracked_writes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ftran.note_written_table(NEW.request_type, written) FROM ftran.tables_named(NEW.untracked_writes) AS written;
    RETURN NULL;
END $$;
CREATE TRIGGER note_untracked_writes AFTER UPDATE OF untracked_writes ON ftran.file_request
    FOR EACH ROW WHEN (NEW.untracked_writes <> OLD.untracked_writes) EXECUTE FUNCTION ftran.note_untracked_writes();

INSERT INTO ftran.written_table
SELECT DISTINCT request_type, relation, c.column_names
  FROM ftran.history_change_set AS c JOIN ftran.file_request USING (file_id);
SELECT ftran.note_written_table(request_type, written)
  FROM (SELECT DISTINCT request_type, untracked_writes FROM ftran.file_request) AS f,
       ftran.tables_named(f.untracked_writes) AS written;

CREATE INDEX file_request_encrypted ON ftran.file_request (request_type) WHERE encrypted AND layout IS NOT NULL;
