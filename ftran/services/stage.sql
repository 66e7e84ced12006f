-- name: function
-- Applies staged records, as many at a time as it can. `ftran_starts` are the positions before which
-- a set must end. Where the database refuses a set, it narrows down to the record at fault, fails
-- that one and goes on: so a record fails only as it would if all were applied one at a time.
-- `ftran_wary` are the SQLSTATEs met of late. The records that look set to meet them are tried alone.
#variable_conflict use_column
DECLARE
    ftran_last integer;
    ftran_size integer := CASE WHEN ftran_singly THEN 1 ELSE ftran_end - ftran_first + 1 END;
    ftran_fails_by integer := 0;    -- a record up to this position is known to fail
    ftran_failed_at integer := ftran_first;
    ftran_must_search boolean := true;
    ftran_violations integer[];     -- foreseen ones: positions, in order
    ftran_next_violation integer;
    ftran_is_violation boolean;
    ftran_false_alarms integer := 0;
    ftran_retried integer := 0;
    ftran_next_start integer := 1;
    ftran_replan_at integer := 0;
    ftran_total bigint[] := '{{0,0,0,0}}';
    ftran_tally bigint[];           -- inserted, changed, left, deleted
    ftran_count bigint;
    ftran_taken bigint;
    ftran_service integer;
    ftran_found pg_temp.ftran_failures[];
    ftran_failure pg_temp.ftran_failures;
    ftran_place tid;
    ftran_places tid[];             -- for each service, the row that it last changed
    ftran_row record;
    ftran_cells text[];
    ftran_silent integer[] := '{{}}';  -- the scripts whose last statement returns no rows
    ftran_doubted integer[] := '{{}}'; -- the services that have written fewer rows than they should
    ftran_audits oid[] := '{{}}';      -- the tables that their statement triggers write
    ftran_first_child integer;      -- the children in hand, and the line of the first, where a record is alone
    ftran_last_child integer;
    ftran_child_line bigint;
    ftran_child_cuts integer[];
    ftran_cuts_are_of integer;
    ftran_seqscan text;
    ftran_ignored text;
BEGIN
    WHILE ftran_first <= ftran_end LOOP
        {start_children}
        WHILE ftran_starts[ftran_next_start] <= ftran_first LOOP
            ftran_next_start := ftran_next_start + 1;
        END LOOP;
        IF ftran_must_search AND NOT ftran_singly THEN
            ftran_must_search := false;
            ftran_last := ftran_end;
            ftran_violations := '{{}}';
{searches}
            ftran_violations := ARRAY(SELECT unnest(ftran_violations) ORDER BY 1);
            ftran_next_violation := 1;
        END IF;
        WHILE ftran_violations[ftran_next_violation] < ftran_first LOOP
            ftran_next_violation := ftran_next_violation + 1;
        END LOOP;
        ftran_is_violation := ftran_violations[ftran_next_violation] = ftran_first;
        ftran_last := CASE WHEN ftran_is_violation THEN ftran_first
                           ELSE least(ftran_first + ftran_size - 1, ftran_starts[ftran_next_start] - 1,
                                      ftran_violations[ftran_next_violation] - 1, ftran_end) END;
        IF ftran_first >= ftran_replan_at THEN
            -- A plan made for a table that was still small would read all of it for each record.
            DISCARD PLANS;
            ftran_replan_at := ftran_first * 4 + 1000;
        END IF;
        BEGIN
            ftran_tally := ftran_total;
            ftran_ignored := set_config('ftran.first', ftran_first::text, true)
                          || set_config('ftran.last', ftran_last::text, true);
{steps}
            IF ftran_checks THEN
                ftran_service := NULL;
                SET CONSTRAINTS ALL IMMEDIATE;
                SET CONSTRAINTS ALL DEFERRED;
            END IF;
            IF ftran_is_violation AND ftran_total <> ftran_tally THEN
                -- The search knows nothing of what a trigger or a script does, and may name every record.
                ftran_false_alarms := ftran_false_alarms + 1;
                ftran_violations := CASE WHEN ftran_false_alarms < 100 THEN ftran_violations END;
            END IF;
            ftran_total := ftran_tally;
            ftran_first := ftran_last + 1;
            ftran_size := CASE WHEN ftran_singly THEN 1
                               WHEN ftran_first <= ftran_fails_by THEN (ftran_fails_by - ftran_first) / 2 + 1
                               ELSE least(ftran_size * 2, ftran_end) END;
        EXCEPTION
            WHEN SQLSTATE 'FT001' THEN
                -- A service named the records that fail: the rest run again without them.
                {drop_found}
            WHEN OTHERS THEN
                IF ARRAY[left(SQLSTATE, 2), SQLSTATE] && '{faults}' THEN
                    {raise_again}
                ELSIF ftran_first < ftran_last AND SQLSTATE = ANY('{foreseen}') AND SQLSTATE <> ALL(ftran_wary) THEN
                    ftran_wary := ftran_wary || SQLSTATE;
                    ftran_must_search := true;
                ELSIF ftran_first < ftran_last THEN
                    ftran_fails_by := ftran_last;
                    ftran_size := ftran_last - ftran_first + 1;
                    ftran_size := CASE WHEN ftran_size > 256 THEN ftran_size / 8 ELSE ftran_size / 2 END;
                ELSIF SQLSTATE = 'FT002' THEN
                    {drop_found}
                {narrow_children}
                ELSE
                    GET STACKED DIAGNOSTICS ftran_ignored = PG_EXCEPTION_DETAIL,
                        ftran_failure.constraint_name = CONSTRAINT_NAME, ftran_failure.column_name = COLUMN_NAME;
                    IF ftran_failure.constraint_name = ANY({looked_up}) AND ftran_retried < ftran_first THEN
                        -- Another writer has added its row since it was looked for.
                        ftran_retried := ftran_first;
                        CONTINUE;
                    END IF;
                    ftran_failure.state := SQLSTATE;
                    ftran_failure.message := NULL;
                    {name_child}
                    ftran_failure.detail := concat_ws('. ', SQLERRM, nullif(ftran_ignored, ''));
                    WITH gone AS (
                        DELETE FROM pg_temp.ftran_staged WHERE "#position" = ftran_first RETURNING record_no)
                    INSERT INTO pg_temp.ftran_failures (record_no, service, message, detail, state, constraint_name, column_name)
                    SELECT record_no, ftran_service, ftran_failure.message, ftran_failure.detail, ftran_failure.state,
                           ftran_failure.constraint_name, ftran_failure.column_name FROM gone;
                    IF NOT FOUND THEN
                        -- It fails with no record at all.
                        {raise_again}
                    END IF;
                    IF ftran_is_violation IS NOT TRUE THEN
                        ftran_size := CASE WHEN ftran_singly THEN 1
                                           ELSE greatest((ftran_first - ftran_failed_at) / 4, 1) END;
                        ftran_failed_at := ftran_first;
                        ftran_fails_by := 0;
                    END IF;
                    ftran_first := ftran_first + 1;
                END IF;
        END;
    END LOOP;
    RETURN ftran_total;
END

-- name: drop_found
INSERT INTO pg_temp.ftran_failures SELECT * FROM unnest(ftran_found);
DELETE FROM pg_temp.ftran_staged
 WHERE "#position" BETWEEN ftran_first AND ftran_last
   AND (record_no IN (SELECT record_no FROM unnest(ftran_found))) IS TRUE;

-- name: search
-- Where a right is missing, or a value is not of its column's type, the sets are narrowed down instead.
IF '{state}' = ANY(ftran_wary) THEN
    BEGIN
        {statements}
    EXCEPTION WHEN OTHERS THEN NULL;
    END;
END IF;

-- name: refuse_taken
-- For a single record too, so that one with two faults is always given the same.
IF '{state}' = ANY(ftran_wary) OR ftran_first = ftran_last THEN
    {find}
    IF cardinality(ftran_found) > 0 THEN
        {drop_found}
    END IF;
END IF;

-- name: update_by_place
-- An index leads through every version that this transaction has made of a row. So where one key
-- comes again and again, go straight to the version that its last record wrote.
ftran_place := ftran_places[{number}];
IF ftran_first < ftran_last THEN
    {update};
ELSIF EXISTS (SELECT FROM {table}, {records} WHERE t.ctid = ftran_place AND {match}) THEN
    {update} AND t.ctid = ftran_place RETURNING t.ctid INTO ftran_place;
ELSE
    {update} RETURNING t.ctid INTO ftran_place;
END IF;
ftran_places[{number}] := ftran_place

-- name: script_result
-- Runs a script's last statement, whose rows, if it returns any, name the records that fail.
ftran_found := '{{}}';
IF NOT {number} = ANY(ftran_silent) THEN
    BEGIN
        FOR ftran_row IN EXECUTE {statement} LOOP
            ftran_cells := ARRAY(SELECT unnest(ARRAY[key, value]) FROM json_each_text(to_json(ftran_row)));
            CONTINUE WHEN cardinality(ftran_cells) = 2 AND ftran_cells[1] <> 'record_no';
            IF ftran_cells[1] <> 'record_no' THEN
                RAISE SQLSTATE '{misuse}' USING MESSAGE = {wrong_columns};
            END IF;
            ftran_failure := ROW(ftran_cells[2], {number}, ftran_cells[6], 'SERVICE_REFUSED', {refused},
                                 NULL, ftran_cells[4], NULL, NULL, NULL);
            IF ftran_cells[7] = 'child_no' THEN
                ftran_failure.value := ftran_cells[8];
            ELSIF ftran_cells[7:8] = '{{duplicate,true}}' THEN
                ftran_failure.code := 'DUPLICATE_RECORD';
                ftran_failure.message := 'is a duplicate';
            END IF;
            ftran_found := ftran_found || ftran_failure;
        END LOOP;
    EXCEPTION WHEN invalid_cursor_definition THEN
        ftran_silent := ftran_silent || {number};
    END;
END IF;
IF {number} = ANY(ftran_silent) THEN
    EXECUTE {statement};
END IF;
{widen}
IF cardinality(ftran_found) > 0 THEN
    IF EXISTS (SELECT record_no FROM unnest(ftran_found) EXCEPT SELECT record_no FROM pg_temp.ftran_records) THEN
        RAISE SQLSTATE '{misuse}' USING MESSAGE = {wrong_record};
    END IF;
    {then}
END IF;

-- name: widen
-- Takes back ftran_narrow.
ftran_ignored := set_config('ftran.first', ftran_first::text, true) || set_config('ftran.last', ftran_last::text, true);

-- name: drop_scratch_tables
-- A script runs many times in one transaction, and must find its temporary tables gone each time.
FOR ftran_row IN SELECT relname, CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'VIEW' END AS kind FROM pg_class
                  WHERE relnamespace = pg_my_temp_schema() AND relkind IN ('r', 'v')
                    AND relname NOT LIKE 'ftran\_%' AND relname <> ALL({views}) LOOP
    EXECUTE format('DROP %s IF EXISTS pg_temp.%I CASCADE', ftran_row.kind, ftran_row.relname);
END LOOP;

-- name: read_value
-- Text as a value of the second argument's type. Whatever the type calls a bad value, it is the record's error.
CREATE OR REPLACE FUNCTION pg_temp.ftran_read(written text, INOUT value anyelement) LANGUAGE plpgsql STABLE AS $$
BEGIN
    value := written;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR internal_error OR feature_not_supported
            OR invalid_schema_name THEN
    RAISE invalid_text_representation USING MESSAGE = SQLERRM;
END $$
