-- A table that is empty when a look-up is planned may be filled by another lane while it runs.
SET LOCAL enable_seqscan = off;

SELECT record_no, message, field
  FROM records AS r
  -- LIMIT makes it one look-up for each row, where a join could read the whole table.
  LEFT JOIN LATERAL (
      SELECT status,
             array_remove(ARRAY[CASE WHEN email IS NOT NULL THEN 'email' END,
                                CASE WHEN phone IS NOT NULL THEN 'phone' END,
                                CASE WHEN mobile IS NOT NULL THEN 'mobile' END], NULL) AS ways
        FROM mdm.contact WHERE contact_code = r.contact_code LIMIT 1) AS known ON true,
  LATERAL (VALUES
    ('last_name', CASE WHEN last_name IS NULL AND (known.status IS NULL OR cleared LIKE '%last_name%')
                       THEN 'a contact needs a last name' END),
    ('email', CASE WHEN num_nonnulls(email, phone, mobile) = 0
                    AND (known.status IS NULL OR known.ways <@ string_to_array(cleared, ' '))
                   THEN 'a contact needs an email, a phone or a mobile' END),
    ('action', CASE
        WHEN action = 'LINK' AND known.status = 'I' THEN 'an inactive contact cannot be linked'
        WHEN action = 'DELINK' AND (SELECT true FROM mdm.contact_customer AS l
                                     WHERE (l.contact_code, l.customer_code) = (r.contact_code, r.customer_code)) IS NULL
        THEN 'the contact is not linked to customer ' || customer_code END)
  ) AS rule (field, message)
 WHERE message IS NOT NULL
