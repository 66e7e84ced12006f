-- History ties a child's row to its record.

CREATE OR REPLACE FUNCTION ftran.history_records(relation oid, names text[], key_places integer[],
                                      OUT query text, OUT places integer[])
LANGUAGE plpgsql AS $$
DECLARE
    most_searched constant integer := 2500000;
    ties jsonb := nullif(current_setting('ftran.record_ties', true), '');
    pairs jsonb := ties -> 'tables' -> relation::regclass::text;
    first_position integer := nullif(current_setting('ftran.first', true), '');
    last_position integer := nullif(current_setting('ftran.last', true), '');
    -- Where a service writes a row for each child, the view that has one for each.
    staged text := CASE WHEN first_position < last_position THEN ties -> 'views' ->> relation::regclass::text END;
    -- Not the view `records`: its `when` is the user's SQL, which expects the user's settings.
    records text := format('pg_temp.%I WHERE "#position" BETWEEN %s AND %s',
                           coalesce(staged, 'ftran_staged'), first_position, last_position);
    named integer[] := CASE WHEN current_setting('ftran.service', true) <> '0'
                            THEN nullif(current_setting('ftran.only_records', true), '') END;
    searched text[] := nullif(current_setting('ftran.records_searched', true), '');
BEGIN
    -- A user's trigger may fire long after its record's turn. And a stranger's table could run code as us.
    IF ties IS NULL OR pg_trigger_depth() > 1 OR first_position IS NULL
       OR NOT EXISTS (SELECT FROM pg_class
                       WHERE relnamespace = pg_my_temp_schema() AND relname = coalesce(staged, 'ftran_staged')
                         AND relkind = CASE WHEN staged IS NULL THEN 'r' ELSE 'v' END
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
           || ' FROM ' || records || ' GROUP BY ' || string_agg(ordinality + 1 || '', ', ')
           || ' HAVING min(record_no) = max(record_no)'
      INTO places, query FROM jsonb_each_text(pairs) WITH ORDINALITY
    HAVING bool_and(key = ANY(names));
END $$;
