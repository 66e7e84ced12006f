-- Gives the result of applying the rows one at a time, in as few statements as it can.
--
-- The last row of any cycle is a suspect: a row that would close one if every row before it were applied,
-- with no end date. The suspects go last and one by one, together with the rows that could break their
-- cycles by ending a relationship. The other rows need only keep their order within a relationship.

CREATE TEMP TABLE refusal (record_no integer, message text, field text);

CREATE TEMP TABLE proposed AS
SELECT record_no, child_code COLLATE "C", parent_code COLLATE "C" FROM records WHERE child_code <> parent_code
 ORDER BY 2;
CREATE INDEX ON proposed (child_code);

-- `codes` are all that lie above the parent. Without a child below and a parent above, there is no cycle.
-- The ARRAY makes the planner expect few parents: each walk clears a hash table of the size that it expects.
CREATE OR REPLACE FUNCTION pg_temp.suspects() RETURNS TABLE (suspect integer, codes text[]) LANGUAGE sql
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
    SELECT r.record_no, walk.codes
      FROM (SELECT p.* FROM pg_temp.proposed AS p
              LEFT JOIN (SELECT parent_code AS child_code, min(record_no) AS first_child
                           FROM pg_temp.proposed GROUP BY 1) AS below USING (child_code)
             WHERE first_child < record_no
                OR (SELECT true FROM mdm.customer_relationship WHERE parent_code = p.child_code LIMIT 1)
            OFFSET 0) AS r,
           LATERAL (
               WITH RECURSIVE above (code) AS (
                   SELECT r.parent_code
                    UNION
                   SELECT unnest(ARRAY(
                       SELECT parent_code FROM mdm.customer_relationship WHERE child_code = above.code
                        UNION ALL
                       SELECT parent_code FROM pg_temp.proposed WHERE child_code = above.code AND record_no < r.record_no
                   )) FROM above
               )
               SELECT array_agg(code) AS codes FROM above) AS walk
     WHERE r.child_code = ANY(walk.codes)
$$;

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

-- Applies `records`, which hold no relationship twice.
-- The || '' keeps the planner off the index of parents, one of which may have thousands of children.
CREATE OR REPLACE FUNCTION pg_temp.apply(may_cycle boolean) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT r.record_no, r.child_code, r.parent_code, r.relationship_type, r.valid_from, period.*,
               known.is_known, known.own_through,
               CASE WHEN r.child_code = r.parent_code THEN ARRAY['child_code', 'a customer cannot be its own parent']
                    WHEN r.valid_through < r.valid_from THEN ARRAY['valid_through', 'Valid Through is before Valid From']
                    WHEN known.rival_from <= coalesce(period.valid_through, 'infinity') THEN
                        ARRAY['valid_from', 'the period overlaps that of the same relationship from ' || known.rival_from]
                    WHEN may_cycle AND pg_temp.is_above(
                             r.child_code, r.parent_code, daterange(r.valid_from, period.valid_through, '[]')) THEN
                        ARRAY['child_code', format('it would make a cycle: %s is already above %s',
                                                   r.child_code, r.parent_code)]
               END AS fault
          FROM (SELECT * FROM pg_temp.records ORDER BY child_code COLLATE "C") AS r,
               LATERAL (
                   SELECT bool_or(k.valid_from = r.valid_from) IS TRUE AS is_known,
                          min(k.valid_through) FILTER (WHERE k.valid_from = r.valid_from) AS own_through,
                          min(k.valid_from) FILTER (WHERE k.valid_from <> r.valid_from) AS rival_from
                     FROM mdm.customer_relationship AS k
                    WHERE (k.child_code, k.parent_code || '', k.relationship_type)
                        = (r.child_code, r.parent_code, r.relationship_type)
                      AND r.valid_from <= coalesce(k.valid_through, 'infinity')) AS known,
               LATERAL (SELECT coalesce(r.valid_through, known.own_through) AS valid_through) AS period
    ), created AS (
        INSERT INTO mdm.customer_relationship (child_code, parent_code, relationship_type, valid_from, valid_through)
        SELECT child_code, parent_code, relationship_type, valid_from, valid_through
          FROM judged WHERE fault IS NULL AND NOT is_known
    ), ended AS (
        UPDATE mdm.customer_relationship AS k SET valid_through = j.valid_through FROM judged AS j
         WHERE j.fault IS NULL AND j.is_known AND j.valid_through IS DISTINCT FROM j.own_through
           AND (k.child_code, k.parent_code || '', k.relationship_type, k.valid_from)
             = (j.child_code, j.parent_code, j.relationship_type, j.valid_from)
    )
    INSERT INTO pg_temp.refusal SELECT record_no, fault[2], fault[1] FROM judged WHERE fault IS NOT NULL;
END $$;

DO $$
DECLARE
    step record;
BEGIN
    FOR step IN
        WITH suspect AS (
            SELECT * FROM pg_temp.suspects()
        ), placed AS (
            SELECT record_no, row_number() OVER (same ORDER BY record_no) AS occurrence,
                   bool_or(record_no IN (SELECT suspect FROM suspect)
                           OR valid_through IS NOT NULL AND child_code IN (SELECT unnest(codes) FROM suspect)
                   ) OVER same AS goes_last
              FROM records WINDOW same AS (PARTITION BY child_code COLLATE "C", parent_code, relationship_type)
        )
        SELECT goes_last, array_agg(record_no) AS records FROM placed
         GROUP BY goes_last, CASE WHEN goes_last THEN record_no ELSE occurrence END
         ORDER BY goes_last, CASE WHEN goes_last THEN record_no ELSE occurrence END
    LOOP
        PERFORM pg_temp.ftran_narrow(step.records);
        PERFORM pg_temp.apply(step.goes_last);
    END LOOP;
END $$;

SELECT record_no, message, field FROM refusal
