-- The rows of the facilities that may compete for a place: those to which this unit may give the same one,
-- and those that hold a place that one of its rows may want.
-- Sorting keeps the look-ups in the order of the index. IS TRUE makes each IN a hash table, and not a join.

SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_hashagg = off;

WITH given AS MATERIALIZED (
    SELECT facility_code COLLATE "C", country_code,
           mdm.place(name, country_code, city, street_name, street_number) COLLATE "C" AS place,
           (strpos(city || street_name || street_number, '#') = 0) IS TRUE AS is_whole
      FROM records
), named AS NOT MATERIALIZED (
    SELECT *, left(place, strpos(place, '|') + length(country_code)) AS start FROM given
), wish AS NOT MATERIALIZED (
    -- An empty cell keeps any value, so its row may want any place that begins with its name and country.
    -- Then all the rows with that beginning count as wanting all those places.
    SELECT facility_code, coalesce(vague, place) AS lowest, vague || '}' AS highest
      FROM (SELECT facility_code, place,
                   CASE WHEN NOT is_whole OR EXISTS (SELECT FROM given WHERE NOT is_whole)
                                             AND start IN (SELECT start FROM named WHERE NOT is_whole)
                        THEN start END AS vague
              FROM named OFFSET 0) AS widened
), contested AS MATERIALIZED (
    SELECT lowest, highest
      FROM (SELECT lowest, coalesce(min(highest), lowest) AS highest, min(facility_code) AS wanting,
                   min(facility_code) <> max(facility_code) AS is_shared
              FROM wish GROUP BY lowest OFFSET 0) AS wanted
     WHERE is_shared OR (
               SELECT true FROM mdm.facility
                WHERE mdm.place(name, country_code, city, street_name, street_number) COLLATE "C"
                      BETWEEN lowest AND highest AND facility_code <> wanting LIMIT 1)
), rival AS (
    SELECT facility_code FROM wish WHERE (lowest IN (SELECT lowest FROM contested)) IS TRUE
     UNION ALL
    SELECT unnest(ARRAY(
               SELECT facility_code FROM mdm.facility
                WHERE mdm.place(name, country_code, city, street_name, street_number) COLLATE "C"
                      BETWEEN lowest AND highest))
      FROM contested
)
SELECT record_no FROM records WHERE EXISTS (TABLE contested) AND (facility_code IN (TABLE rival)) IS TRUE
