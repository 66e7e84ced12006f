-- A user's AFTER trigger runs before the one that keeps its statement's changes. What it writes to the same table
-- is therefore kept first, and is then moved behind its cause.

ALTER TABLE ftran.history_change_set ADD trigger_depth smallint;

-- It runs as its owner, so that any role's writes are kept. The settings make a value's text the same
-- whoever wrote it, and keep the planner from pairing rows in a loop.
CREATE OR REPLACE FUNCTION ftran.keep_history() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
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
    computed text[];
    numbers smallint[];
    records text;
    record_places integer[];
    -- The last change set of a trigger's statement: now, and when this statement's AFTER triggers were yet to run.
    nested text := coalesce(nullif(current_setting('ftran.nested_set', true), ''), '0');
    nested_before text := nullif(current_setting('ftran.nested_before_' || (pg_trigger_depth() - 1), true), '');
    last_id bigint;
    later bigint;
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
    -- A trigger sees a virtual column as null, so it is worked out. Its expression can use only built-in code.
    SELECT array_agg(attname::text), array_agg(atttypid), array_agg(attnum), array_agg(cell),
           array_agg(coalesce(virtual, cell))
      INTO kept.column_names, kept.column_types, numbers, cells, computed
      FROM (SELECT attname, atttypid, attnum,
                   format(CASE WHEN atttypid < 16384 THEN 't.%1$I::text'
                               ELSE 'CASE WHEN num_nulls(t.%1$I) = 0 THEN concat(t.%1$I) END' END
                          || ' COLLATE "C"', attname) AS cell,
                   CASE WHEN attgenerated = 'v' THEN (
                       SELECT format('(%s)::%s::text COLLATE "C"', pg_get_expr(adbin, adrelid),
                                     format_type(atttypid, atttypmod))
                         FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END AS virtual
              FROM pg_attribute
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
    touched := NULL;
    IF computed <> cells THEN
        BEGIN
            EXECUTE ftran.history_statement(computed, old_rows, new_rows, kept.code_places, records, record_places)
              USING kept.change_set_id, kept.bulk;
            GET DIAGNOSTICS touched = ROW_COUNT;
        EXCEPTION WHEN data_exception OR undefined_column THEN
            -- PostgreSQL takes a row whose virtual column cannot be worked out, and history must not refuse it.
        END;
    END IF;
    IF touched IS NULL THEN
        EXECUTE ftran.history_statement(cells, old_rows, new_rows, kept.code_places, records, record_places)
          USING kept.change_set_id, kept.bulk;
        GET DIAGNOSTICS touched = ROW_COUNT;
    END IF;
    IF touched > 0 THEN
        kept.row_count := touched;
        kept.transaction_id := pg_current_xact_id();
        kept.table_name := kept.relation::text;
        kept.action := lower(TG_OP);
        kept.actor := coalesce(kept.actor, session_user);
        kept.trigger_depth := pg_trigger_depth();
        INSERT INTO ftran.history_change_set SELECT (kept).*;
        last_id := CASE WHEN kept.trigger_depth > 1 THEN kept.change_set_id END;
        IF TG_OP <> 'TRUNCATE' AND nested <> nested_before THEN
            FOR later IN EXECUTE
                'SELECT change_set_id FROM ftran.history_change_set WHERE change_set_id > $1 AND transaction_id = $2
                    AND relation = $3 AND trigger_depth > $4 ORDER BY 1'
                USING nested_before::bigint, kept.transaction_id, kept.relation, kept.trigger_depth
            LOOP
                last_id := nextval('ftran.history_change_set_id');
                EXECUTE 'UPDATE ftran.history_row SET change_set_id = $1 WHERE change_set_id = $2' USING last_id, later;
                EXECUTE 'UPDATE ftran.history_change_set SET change_set_id = $1, changed_at = clock_timestamp()
                          WHERE change_set_id = $2' USING last_id, later;
            END LOOP;
        END IF;
        IF last_id IS NOT NULL THEN
            PERFORM set_config('ftran.nested_set', last_id::text, true);
        END IF;
    END IF;
    RETURN NULL;
END $$;
