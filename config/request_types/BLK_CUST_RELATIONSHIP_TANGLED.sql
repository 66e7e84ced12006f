-- The last row of any cycle is a suspect: a row that would close one if every row before it were applied,
-- with no end date. Tangled are the suspects, and the rows that could break their cycles by ending a relationship.

SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_nestloop = off;
SET LOCAL enable_mergejoin = off;

-- Only a row whose child has a child of its own can lie on a cycle. Sorting keeps look-ups in the index's order.
CREATE TEMP TABLE proposed AS
SELECT record_no, child_code, parent_code, has_stored_child OR first_child < record_no AS may_close
  FROM (SELECT *, (SELECT true FROM mdm.customer_relationship WHERE parent_code = r.child_code LIMIT 1) AS has_stored_child
          FROM (SELECT record_no, child_code COLLATE "C", parent_code COLLATE "C", first_child FROM records
                  LEFT JOIN (SELECT parent_code AS child_code, min(record_no) AS first_child
                               FROM records GROUP BY 1) AS below USING (child_code)
                 WHERE child_code <> parent_code ORDER BY 2) AS r
        OFFSET 0) AS r
 WHERE has_stored_child OR first_child IS NOT NULL;
CREATE INDEX ON proposed (child_code);

SET LOCAL enable_nestloop = on;

-- `codes` are all that lie above the parent. Most have no row in this unit, which a hash table tells quickest.
-- The ARRAY makes the planner expect few parents: each walk clears a hash table of the size that it expects.
WITH suspect AS MATERIALIZED (
    SELECT r.record_no, walk.codes FROM proposed AS r,
           LATERAL (
               WITH RECURSIVE above (code) AS (
                   SELECT r.parent_code
                    UNION
                   SELECT unnest(
                       ARRAY(SELECT parent_code FROM mdm.customer_relationship WHERE child_code = above.code)
                       || CASE WHEN above.code IN (SELECT child_code FROM proposed) THEN ARRAY(
                              SELECT parent_code FROM proposed WHERE child_code = above.code AND record_no < r.record_no
                          ) END) FROM above
               )
               SELECT array_agg(code) AS codes FROM above) AS walk
     WHERE r.may_close AND r.child_code = ANY(walk.codes)
)
SELECT record_no FROM suspect
 UNION ALL
SELECT record_no FROM records
 WHERE valid_through IS NOT NULL AND (child_code IN (SELECT unnest(codes) FROM suspect)) IS TRUE
