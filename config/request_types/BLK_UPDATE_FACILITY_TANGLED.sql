-- The rows of the facilities that may compete for a place: those to which this unit gives one name in one
-- country, and those that hold a place that one of its rows may want.

SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_hashagg = off;

CREATE TEMP TABLE rival AS
SELECT unnest(codes) AS facility_code
  FROM (SELECT wanting || ARRAY(
               SELECT facility_code FROM mdm.facility
                WHERE mdm.place(name, country_code, city, street_name, street_number) COLLATE "C"
                      BETWEEN lowest AND highest) AS codes
          FROM (SELECT array_agg(facility_code) AS wanting,
                       -- An empty cell keeps any value, so it may want any place that begins with its name.
                       min(CASE WHEN is_whole THEN place ELSE start END) AS lowest,
                       max(CASE WHEN is_whole THEN place ELSE start || '}' END) AS highest
                  FROM (SELECT facility_code COLLATE "C", country_code,
                               mdm.place(name, country_code, city, street_name, street_number) COLLATE "C" AS place,
                               strpos(city || street_name || street_number, '#') = 0 AS is_whole
                          FROM records OFFSET 0) AS given,
                       LATERAL (SELECT left(place, strpos(place, '|') + length(country_code))) AS named (start)
                 GROUP BY start) AS wish
        OFFSET 0) AS contest
 WHERE codes[1] <> ANY(codes);

SET LOCAL enable_hashagg = on;
SET LOCAL enable_nestloop = off;

SELECT record_no FROM records WHERE facility_code IN (TABLE rival)
