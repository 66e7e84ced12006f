-- A table that is empty when a look-up is planned may be filled by another lane while it runs.
SET LOCAL enable_seqscan = off;

-- An empty cell keeps its value, which must not leave the old city in a new country.
SELECT record_no, 'a city is required for a first address, and for one in another country', 'city'
  FROM records AS r
 WHERE city IS NULL
   AND country_code IS DISTINCT FROM
       (SELECT a.country_code FROM mdm.customer_address AS a WHERE a.customer_code = r.customer_code)
