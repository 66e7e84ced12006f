-- The same numbers as before. It runs at each change of a file, and as an SQL function was planned each time.
CREATE OR REPLACE FUNCTION ftran.sequence_number(sequence text) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    iso text[] := regexp_match(sequence, '^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ]([0-9]{1,2})([0-9:.]{0,20}))?');
    named text[] := regexp_match(lower(sequence), '^([0-9]{1,2})[- ]([a-z]{3})[a-z]*[- ]([0-9]{4})$');
    month integer := strpos('jan feb mar apr may jun jul aug sep oct nov dec', named[2]);
    time_of_day text := coalesce(lpad(iso[4], 2, '0') || translate(iso[5], ':.', ''), '0');
BEGIN
    IF sequence ~ '^[0-9]{1,100}$' THEN
        RETURN sequence::numeric;
    ELSIF iso IS NOT NULL THEN
        RETURN (iso[1] || lpad(iso[2], 2, '0') || lpad(iso[3], 2, '0') || '.' || time_of_day)::numeric;
    ELSIF month > 0 THEN
        RETURN (named[3] || lpad((month / 4 + 1)::text, 2, '0') || lpad(named[1], 2, '0'))::numeric;
    END IF;
    RETURN NULL;
END $$;
