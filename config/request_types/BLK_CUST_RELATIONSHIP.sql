-- Gives the result of applying the rows one at a time. Only a tangled row can close a cycle, so those go
-- one by one. The others need only keep their order within a relationship.

CREATE TEMP TABLE refusal (record_no integer, message text, field text);

-- Whether, on some day of the period, `upper` is above `lower` by relationships of any types.
CREATE OR REPLACE FUNCTION pg_temp.is_above(upper text, lower text, period daterange) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE above (code, days) AS (
            SELECT lower COLLATE "C", period
             UNION
            SELECT up.parent_code, above.days * up.days FROM above, LATERAL (
                SELECT parent_code, daterange(valid_from, valid_through, '[]') AS days
                  FROM mdm.customer_relationship WHERE child_code = above.code OFFSET 0) AS up
             WHERE above.days && up.days
        )
        SELECT FROM above WHERE code = upper);
END $$;

-- What a row would do to the tables as they stand.
-- The || '' keeps the planner off the index of parents, one of which may have thousands of children.
CREATE OR REPLACE FUNCTION pg_temp.verdict(child text, parent text, kind text, first_day date, last_day date,
                                           may_cycle boolean)
RETURNS TABLE (is_known boolean, own_through date, fault text[]) LANGUAGE sql STABLE AS $$
    SELECT is_known, own_through,
           CASE WHEN child = parent THEN ARRAY['child_code', 'a customer cannot be its own parent']
                WHEN last_day < first_day THEN ARRAY['valid_through', 'Valid Through is before Valid From']
                WHEN rival_from <= coalesce(last_day, own_through, 'infinity') THEN
                    ARRAY['valid_from', 'the period overlaps that of the same relationship from ' || rival_from]
                WHEN may_cycle
                     AND pg_temp.is_above(child, parent, daterange(first_day, coalesce(last_day, own_through), '[]')) THEN
                    ARRAY['child_code', format('it would make a cycle: %s is already above %s', child, parent)]
           END
      FROM (SELECT bool_or(valid_from = first_day) IS TRUE AS is_known,
                   min(valid_through) FILTER (WHERE valid_from = first_day) AS own_through,
                   min(valid_from) FILTER (WHERE valid_from <> first_day) AS rival_from
              FROM mdm.customer_relationship
             WHERE (child_code, parent_code || '', relationship_type) = (child, parent, kind)
               AND first_day <= coalesce(valid_through, 'infinity')) AS known
$$;

-- Applies `records`, which close no cycle and hold no relationship twice.
CREATE OR REPLACE FUNCTION pg_temp.apply() RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT *
          FROM (SELECT record_no, child_code, parent_code, relationship_type, valid_from, valid_through
                  FROM pg_temp.records ORDER BY child_code COLLATE "C") AS r,
               pg_temp.verdict(child_code, parent_code, relationship_type, valid_from, valid_through, false)
    ), created AS (
        INSERT INTO mdm.customer_relationship (child_code, parent_code, relationship_type, valid_from, valid_through)
        SELECT child_code, parent_code, relationship_type, valid_from, valid_through
          FROM judged WHERE fault IS NULL AND NOT is_known
    ), ended AS (
        UPDATE mdm.customer_relationship AS k SET valid_through = j.valid_through FROM judged AS j
         WHERE j.fault IS NULL AND j.is_known AND j.valid_through <> coalesce(j.own_through, 'infinity')
           AND (k.child_code, k.parent_code || '', k.relationship_type, k.valid_from)
             = (j.child_code, j.parent_code, j.relationship_type, j.valid_from)
    )
    INSERT INTO pg_temp.refusal SELECT record_no, fault[2], fault[1] FROM judged WHERE fault IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION pg_temp.apply_one_by_one() RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM pg_temp.records ORDER BY record_no LOOP
        INSERT INTO pg_temp.refusal
        SELECT r.record_no, fault[2], fault[1]
          FROM pg_temp.verdict(r.child_code, r.parent_code, r.relationship_type, r.valid_from, r.valid_through, true)
         WHERE fault IS NOT NULL;
        CONTINUE WHEN FOUND;
        PERFORM pg_temp.ftran_narrow(ARRAY[r.record_no]);
        PERFORM pg_temp.apply();
    END LOOP;
END $$;

DO $$
DECLARE
    step record;
BEGIN
    IF current_setting('ftran.tangled')::boolean THEN
        PERFORM pg_temp.apply_one_by_one();
        RETURN;
    END IF;
    FOR step IN
        SELECT array_agg(record_no) AS records, count(*) OVER () AS steps
          FROM (SELECT record_no, row_number() OVER (
                       PARTITION BY child_code COLLATE "C", parent_code, relationship_type ORDER BY record_no)
                  FROM records) AS numbered (record_no, occurrence)
         GROUP BY occurrence ORDER BY occurrence
    LOOP
        PERFORM pg_temp.ftran_narrow(step.records) WHERE step.steps > 1;
        PERFORM pg_temp.apply();
    END LOOP;
END $$;

SELECT record_no, message, field FROM refusal
