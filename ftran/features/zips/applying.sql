-- name: create
DROP TABLE IF EXISTS pg_temp.ftran_causes;
CREATE TEMP TABLE ftran_causes (
    record_no bigint, field text, code text, message text, value text, detail text,
    place bigint GENERATED ALWAYS AS IDENTITY);
CREATE INDEX ON pg_temp.ftran_causes (record_no)

-- name: within
SELECT record_no, field, code, message, value, detail FROM pg_temp.ftran_causes
 WHERE record_no BETWEEN %(first)s AND %(last)s ORDER BY place

-- name: drop
DROP TABLE pg_temp.ftran_causes
