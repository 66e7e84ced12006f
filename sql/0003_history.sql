-- The history of tracked tables, and the events migrated from an old system. See docs/history.md.

CREATE TABLE ftran.history_section (
    section_id  integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entity      text NOT NULL,
    section     text NOT NULL,
    relation    regclass NOT NULL,
    code_column name NOT NULL,
    code_number smallint NOT NULL,  -- finds the column after it is renamed
    tracked     boolean NOT NULL DEFAULT true,
    UNIQUE (entity, section)
);

-- What one statement did to one table. It carries the table's shape at that moment, so a later
-- ALTER TABLE can neither break a write nor garble what was kept.
CREATE TABLE ftran.history_change_set (
    change_set_id  bigint PRIMARY KEY,
    changed_at     timestamptz NOT NULL,
    transaction_id xid8 NOT NULL,
    file_id        bigint,
    row_count      bigint NOT NULL,
    relation       regclass NOT NULL,
    bulk           boolean NOT NULL,
    table_name     text NOT NULL,
    action         text NOT NULL,
    actor          text NOT NULL,
    column_names   text[] NOT NULL,
    column_types   oid[] NOT NULL,
    key_places     integer[] NOT NULL,
    section_ids    integer[] NOT NULL,
    code_places    integer[] NOT NULL,
    undoes_file_id bigint
);
CREATE SEQUENCE ftran.history_change_set_id OWNED BY ftran.history_change_set.change_set_id;
CREATE INDEX history_change_set_of_transaction ON ftran.history_change_set (transaction_id);
CREATE INDEX history_change_set_of_file ON ftran.history_change_set (file_id) WHERE file_id IS NOT NULL;
CREATE INDEX history_change_set_bulk ON ftran.history_change_set (changed_at) WHERE bulk;

-- A changed row, whole, as text in the order of column_names. An array of text costs about as little
-- to build as a typed row, and far less than JSON.
CREATE TABLE ftran.history_row (
    change_set_id bigint NOT NULL,
    row_no        bigint NOT NULL,
    record_no     integer,
    bulk          boolean NOT NULL,
    code          text COLLATE "C",    -- the start of the first section's code, to find the row by
    other_codes   text[] COLLATE "C",  -- the same for other sections, and for a code that changed
    before        text[],
    after         text[]
);
-- A bulk change set is searched on its own, through the first index. So its rows only ever append,
-- and a large file takes no longer as history grows.
CREATE INDEX history_row_of_change_set ON ftran.history_row (change_set_id, code);
CREATE INDEX history_row_by_code ON ftran.history_row (code) WHERE NOT bulk;
CREATE INDEX history_row_by_other_code ON ftran.history_row USING gin (other_codes)
    WITH (gin_pending_list_limit = 2048) WHERE other_codes IS NOT NULL;

CREATE TABLE ftran.history_migrated (
    event_id     uuid NOT NULL,
    changed_at   timestamptz NOT NULL,
    old_date     timestamp NOT NULL,  -- as exported, before a time zone was applied
    file_id      bigint NOT NULL,
    record_no    integer NOT NULL,
    old_table    text NOT NULL,
    entity       text NOT NULL,
    section      text NOT NULL,
    code         text COLLATE "C" NOT NULL,
    actor        text,
    key_names    text[] NOT NULL,
    key_values   text[] COLLATE "C" NOT NULL,
    column_names text[] NOT NULL,
    before       text[],
    after        text[] NOT NULL
);
CREATE INDEX history_migrated_by_code ON ftran.history_migrated (left(code, 100));
CREATE INDEX history_migrated_of_table ON ftran.history_migrated (old_table);

-- The query that gives the record of each row: (record_no, a value for each of `places`). Where the
-- records being applied are just one, it has no places. Both are null where nothing is sure.
CREATE FUNCTION ftran.history_records(relation oid, names text[], key_places integer[],
                                      OUT query text, OUT places integer[])
LANGUAGE plpgsql AS $$
DECLARE
    most_searched constant integer := 2500000;
    ties jsonb := nullif(current_setting('ftran.record_ties', true), '');
    pairs jsonb := ties -> 'tables' -> relation::regclass::text;
    first_position integer := nullif(current_setting('ftran.first', true), '');
    last_position integer := nullif(current_setting('ftran.last', true), '');
    -- Not the view `records`: its `when` is the user's SQL, which expects the user's settings.
    records text := format('pg_temp.ftran_staged WHERE "#position" BETWEEN %s AND %s', first_position, last_position);
    named integer[] := CASE WHEN current_setting('ftran.service', true) <> '0'
                            THEN nullif(current_setting('ftran.only_records', true), '') END;
    searched text[] := nullif(current_setting('ftran.records_searched', true), '');
BEGIN
    -- A user's trigger may fire long after its record's turn. And a stranger's table could run code as us.
    IF ties IS NULL OR pg_trigger_depth() > 1 OR first_position IS NULL
       OR NOT EXISTS (SELECT FROM pg_class
                       WHERE relnamespace = pg_my_temp_schema() AND relname = 'ftran_staged' AND relkind = 'r'
                         AND pg_has_role(relowner, current_user, 'MEMBER') AND has_table_privilege(oid, 'SELECT'))
    THEN
        RETURN;
    ELSIF first_position = last_position THEN
        query := 'SELECT record_no FROM ' || records;
        RETURN;
    ELSIF cardinality(named) = 1 THEN
        query := format('SELECT %L::integer AS record_no', named[1]);
        RETURN;
    ELSIF named IS NOT NULL THEN
        records := records || format(' AND record_no IN (SELECT unnest(%L::integer[]))', named);
    END IF;

    -- Each statement searches all the records, so a script that writes them one by one is given up on.
    searched := ARRAY[statement_timestamp()::text, (last_position - first_position
        + CASE WHEN searched[1] = statement_timestamp()::text THEN searched[2]::bigint ELSE 0 END)::text];
    PERFORM set_config('ftran.records_searched', searched::text, true);
    IF searched[2]::bigint > most_searched THEN
        RETURN;
    ELSIF pairs IS NULL THEN
        -- No built-in service writes this table: go by the columns named as the key's fields.
        SELECT jsonb_object_agg(name, lower(name)) INTO pairs FROM unnest(names) WITH ORDINALITY AS c (name, place)
         WHERE ties -> 'key' ? lower(name) OR (place = ANY(key_places) AND ties -> 'fields' ? lower(name));
        IF NOT (ties -> 'key' <> '[]' AND jsonb_path_query_array(pairs, '$.*') @> (ties -> 'key')
                OR key_places <> '{}' AND pairs ?& ARRAY(SELECT names[place] FROM unnest(key_places) AS place)) THEN
            RETURN;
        END IF;
    END IF;
    SELECT array_agg(array_position(names, key)),
           'SELECT min(record_no) AS record_no, '
           || string_agg(format('%I::text COLLATE "C" AS c%s', value, array_position(names, key)), ', ')
           || ' FROM ' || records || ' GROUP BY ' || string_agg(ordinality + 1 || '', ', ') || ' HAVING count(*) = 1'
      INTO places, query FROM jsonb_each_text(pairs) WITH ORDINALITY
    HAVING bool_and(key = ANY(names));
END $$;

-- The statement that writes a change set's rows. It takes the change set's id, and whether it is bulk.
CREATE FUNCTION ftran.history_statement(cells text[], old_rows text, new_rows text, code_places integer[],
                                        records text, record_places integer[])
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    side text := '(SELECT row_number() OVER (ROWS CURRENT ROW) AS n, ARRAY['
                 || replace(array_to_string(cells, ', '), '%', '%%') || ']::text[] COLLATE "C" AS v FROM %s AS t)';
    is_update boolean := old_rows IS NOT NULL AND new_rows IS NOT NULL;
    latest text := CASE WHEN new_rows IS NULL THEN 'b' ELSE 'a' END;
    source text;
    others text[] := '{}';
    ties text[] := '{true}';
    place integer;
BEGIN
    -- The two transition tables list the rows in the same order, which pairs them whatever became of the key.
    source := concat_ws(' JOIN ', CASE WHEN new_rows IS NOT NULL THEN format(side, new_rows) || ' AS a' END,
                                  CASE WHEN old_rows IS NOT NULL THEN format(side, old_rows) || ' AS b' END)
              || CASE WHEN is_update THEN ' ON a.n = b.n AND a.v <> b.v' ELSE '' END;
    FOREACH place IN ARRAY code_places LOOP
        IF place <> code_places[1] THEN
            others := others || format('left(%s.v[%s], 100)', latest, place);
        END IF;
        IF is_update AND place IS NOT NULL THEN
            others := others || format('left(nullif(b.v[%1$s], a.v[%1$s]), 100)', place);
        END IF;
    END LOOP;
    FOREACH place IN ARRAY coalesce(record_places, '{}') LOOP
        -- A row whose key changed may have taken that of another record.
        ties := ties || format('r.c%1$s = %2$s.v[%1$s]', place, latest)
                     || CASE WHEN is_update THEN format('a.v[%1$s] = b.v[%1$s]', place) END;
    END LOOP;
    RETURN format(
        'INSERT INTO ftran.history_row SELECT $1, %s.n, %s, $2, %s, %s, %s, %s FROM %s %s',
        latest,
        CASE WHEN records IS NULL THEN 'NULL' ELSE 'r.record_no' END,
        coalesce('left(' || latest || '.v[' || code_places[1] || '], 100)', 'NULL'),
        CASE WHEN others = '{}' THEN 'NULL' ELSE format(
            'CASE WHEN coalesce(%1$s) IS NOT NULL THEN array_remove(ARRAY[%1$s], NULL) END',
            array_to_string(others, ', ')) END,
        CASE WHEN old_rows IS NULL THEN 'NULL' ELSE 'b.v' END,
        CASE WHEN new_rows IS NULL THEN 'NULL' ELSE 'a.v' END,
        source,
        'LEFT JOIN (' || records || ') AS r ON ' || array_to_string(ties, ' AND '));
END $$;

-- It runs as its owner, so that any role's writes are kept. The settings make a value's text the same
-- whoever wrote it, and keep the planner from pairing rows in a loop.
CREATE FUNCTION ftran.keep_history() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off SET work_mem = '64MB'
SET enable_nestloop = off SET enable_mergejoin = off SET enable_hashjoin = on
SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
SET extra_float_digits = 1 SET bytea_output = 'hex'
AS $$
DECLARE
    bulk_rows constant integer := 5000;
    kept ftran.history_change_set;
    old_rows text := CASE WHEN TG_OP IN ('UPDATE', 'DELETE') THEN 'old_rows' END;
    new_rows text := CASE WHEN TG_OP IN ('UPDATE', 'INSERT') THEN 'new_rows' END;
    touched bigint;
    cells text[];
    numbers smallint[];
    records text;
    record_places integer[];
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        old_rows := format('ONLY %s', TG_RELID::regclass);
        EXECUTE format('SELECT count(*) FROM (SELECT FROM %s LIMIT %s) AS t', old_rows, bulk_rows) INTO touched;
    ELSIF TG_OP = 'INSERT' THEN
        SELECT count(*) INTO touched FROM (SELECT FROM new_rows LIMIT bulk_rows) AS t;
    ELSE
        SELECT count(*) INTO touched FROM (SELECT FROM old_rows LIMIT bulk_rows) AS t;
    END IF;
    IF touched = 0 THEN
        RETURN NULL;
    END IF;

    kept.relation := coalesce(pg_partition_root(TG_RELID), TG_RELID);
    -- A user's type goes through its output function: a cast is the user's code, and would run as us.
    SELECT array_agg(attname::text), array_agg(atttypid), array_agg(attnum),
           array_agg(format(CASE WHEN atttypid < 16384 THEN 't.%1$I::text'
                                 ELSE 'CASE WHEN num_nulls(t.%1$I) = 0 THEN concat(t.%1$I) END' END
                            || ' COLLATE "C"', attname))
      INTO kept.column_names, kept.column_types, numbers, cells
      FROM (SELECT attname, atttypid, attnum FROM pg_attribute
             WHERE attrelid = kept.relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS a;
    IF cells IS NULL THEN
        RETURN NULL;
    END IF;
    kept.key_places := ARRAY(
        SELECT array_position(numbers, unnest(conkey)) FROM pg_constraint
         WHERE conrelid = kept.relation AND contype = 'p');
    SELECT coalesce(array_agg(section_id), '{}'), coalesce(array_agg(place), '{}')
      INTO kept.section_ids, kept.code_places
      FROM (SELECT section_id, coalesce(array_position(kept.column_names, code_column::text COLLATE "default"),
                                        array_position(numbers, code_number)) AS place
              FROM ftran.history_section WHERE relation = kept.relation AND tracked ORDER BY section_id) AS s
     WHERE place IS NOT NULL;

    -- Anyone can set these, so they count only from a role that may write ftran's own tables.
    IF has_table_privilege(session_user, 'ftran.file_request', 'INSERT') THEN
        SELECT file_id, actor INTO kept.file_id, kept.actor FROM ftran.file_request
         WHERE file_id = nullif(current_setting('ftran.file_id', true), '')::bigint;
        kept.actor := coalesce(nullif(current_setting('ftran.actor', true), ''), kept.actor);
    END IF;
    IF kept.file_id IS NOT NULL THEN
        SELECT * INTO records, record_places
          FROM ftran.history_records(kept.relation, kept.column_names, kept.key_places);
    END IF;

    kept.change_set_id := nextval('ftran.history_change_set_id');
    kept.changed_at := clock_timestamp();
    kept.bulk := touched = bulk_rows;
    -- Planned each time: a plan kept from one row would not suit 25,000, nor the reverse.
    EXECUTE ftran.history_statement(cells, old_rows, new_rows, kept.code_places, records, record_places)
      USING kept.change_set_id, kept.bulk;
    GET DIAGNOSTICS touched = ROW_COUNT;
    IF touched > 0 THEN
        kept.row_count := touched;
        kept.transaction_id := pg_current_xact_id();
        kept.table_name := kept.relation::text;
        kept.action := lower(TG_OP);
        kept.actor := coalesce(kept.actor, session_user);
        INSERT INTO ftran.history_change_set SELECT (kept).*;
    END IF;
    RETURN NULL;
END $$;
-- The right is needed only to make a trigger, so nobody else can hang the function on a table.
REVOKE ALL ON FUNCTION ftran.keep_history FROM PUBLIC;
