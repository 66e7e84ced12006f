-- The last row of any cycle is a suspect: a row that would close one if every row before it were applied,
-- with no end date. Tangled are the suspects, and the rows that could break their cycles by ending a relationship.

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

WITH suspect AS (SELECT * FROM pg_temp.suspects())
SELECT suspect AS record_no FROM suspect
 UNION ALL
SELECT record_no FROM records WHERE valid_through IS NOT NULL AND child_code IN (SELECT unnest(codes) FROM suspect)
