-- A table that is empty when a look-up is planned may be filled by another lane while it runs.
SET LOCAL enable_seqscan = off;

SELECT record_no, 'Valid Through is before Valid From', 'valid_through'
  FROM records
 WHERE valid_through < valid_from
UNION ALL
SELECT record_no,
       format('the customer is in %s from %s%s; end that before this begins',
              other.cbu_id, other.valid_from, ' through ' || other.valid_through),
       'valid_from'
  FROM records AS r, LATERAL (
      SELECT * FROM mdm.customer_business_unit AS u
       WHERE (u.customer_code, u.brand, u.cbu_type) = (r.customer_code, r.brand, r.cbu_type)
         AND (u.cbu_id, u.valid_from) <> (r.cbu_id, r.valid_from)
         AND r.valid_from <= coalesce(u.valid_through, 'infinity')
         AND u.valid_from <= coalesce(
                 r.valid_through,
                 (SELECT own.valid_through FROM mdm.customer_business_unit AS own
                   WHERE (own.customer_code, own.brand, own.cbu_type, own.valid_from)
                       = (r.customer_code, r.brand, r.cbu_type, r.valid_from) AND r.reopens IS NOT TRUE),
                 'infinity')
       ORDER BY u.valid_from LIMIT 1) AS other
 WHERE (r.valid_through < r.valid_from) IS NOT TRUE
