-- name: function
-- An error that a value causes is caught here, which keeps the value out of the server's log.
-- Naming every record is always right, and leaves it to the script to fail the one at fault.
CREATE FUNCTION pg_temp.ftran_dependent(preparations text[], query text, faults text[]) RETURNS integer[]
LANGUAGE plpgsql AS $$
DECLARE
    preparation text;
    numbers integer[];
BEGIN
    FOREACH preparation IN ARRAY preparations LOOP
        EXECUTE preparation;
    END LOOP;
    EXECUTE format(E'SELECT ARRAY(SELECT record_no::integer FROM (%s\n) AS dependent)', query) INTO numbers;
    RETURN numbers;
EXCEPTION WHEN OTHERS THEN
    IF ARRAY[left(SQLSTATE, 2), SQLSTATE] && faults THEN
        RAISE;
    END IF;
    RETURN ARRAY(SELECT record_no FROM pg_temp.ftran_records);
END $$

-- name: call
SELECT pg_temp.ftran_dependent(%s::text[], %s, %s::text[])

-- name: functions_name_records
SELECT FROM pg_proc WHERE prosrc ~* '\mrecords\M' AND pronamespace <> pg_my_temp_schema()
                      AND pronamespace IS DISTINCT FROM to_regnamespace('ftran')
UNION ALL SELECT FROM pg_trigger WHERE position('records' IN tgargs) > 0
LIMIT 1
