-- A table that is empty when a look-up is planned may be filled by another lane while it runs.
SET LOCAL enable_seqscan = off;

WITH lists AS (
    SELECT segment_type, string_agg(segment, ', ' ORDER BY segment) AS segments FROM mdm.segment GROUP BY segment_type
)
SELECT record_no,
       coalesce('the segments of ' || segment_type || ' are ' || segments,
                'the segment types are ' || (SELECT string_agg(segment_type, ', ' ORDER BY segment_type) FROM lists)),
       CASE WHEN segments IS NULL THEN 'segment_type' ELSE 'segment' END
  FROM records AS r LEFT JOIN lists USING (segment_type)
 WHERE action = 'ASSIGN'
   AND NOT EXISTS (SELECT FROM mdm.segment AS s WHERE (s.segment_type, s.segment) = (r.segment_type, r.segment))
UNION ALL
SELECT record_no, 'the customer is not in the segment ' || segment, 'segment'
  FROM records AS r
 WHERE action = 'END'
   AND segment IS DISTINCT FROM (SELECT s.segment FROM mdm.customer_segment AS s
                                  WHERE (s.customer_code, s.segment_type) = (r.customer_code, r.segment_type))
