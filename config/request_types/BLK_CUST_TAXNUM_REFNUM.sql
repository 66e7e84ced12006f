-- A table that is empty when a look-up is planned may be filled by another lane while it runs.
SET LOCAL enable_seqscan = off;

WITH found AS MATERIALIZED (
    SELECT r.*, t.pattern, t.expects,
           CASE r.kind
               WHEN 'TAX' THEN (SELECT n.number FROM mdm.customer_tax_number AS n
                                 WHERE (n.customer_code, n.number_type, n.country_code)
                                     = (r.customer_code, r.number_type, r.country_code))
               ELSE (SELECT n.number FROM mdm.customer_reference_number AS n
                      WHERE (n.customer_code, n.number_type) = (r.customer_code, r.number_type))
           END AS present
      FROM records AS r LEFT JOIN mdm.number_type AS t USING (kind, number_type)
)
SELECT record_no, message, field
  FROM found, LATERAL (VALUES
    -- A number whose type was retired, or whose form has changed, can still be removed.
    ('number_type', CASE WHEN pattern IS NULL AND action <> 'REMOVE' THEN
        format('the types of %s are %s', kind, (SELECT string_agg(t.number_type, ', ' ORDER BY t.number_type)
                                                  FROM mdm.number_type AS t WHERE t.kind = found.kind)) END),
    ('number', CASE
        WHEN action <> 'REMOVE' AND number !~ pattern THEN format('a %s number must be %s', number_type, expects)
        WHEN action = 'REMOVE' AND number <> present THEN format('the customer''s %s number is %s', number_type, present)
        END),
    ('country_code', CASE WHEN kind = 'TAX' AND country_code IS NULL THEN 'a tax number needs its country' END),
    ('action', CASE
        WHEN kind = 'TAX' AND country_code IS NULL THEN NULL
        WHEN action = 'ADD' AND number <> present THEN
            format('the customer already has the %s number %s; use CHANGE to replace it', number_type, present)
        WHEN action <> 'ADD' AND present IS NULL THEN
            format('the customer has no such %s number to %s', number_type,
                   CASE action WHEN 'CHANGE' THEN 'change' ELSE 'remove' END) END)
  ) AS rule (field, message)
 WHERE message IS NOT NULL
