-- name: create
CREATE TEMP TABLE ftran_seen (unit_no integer, record_no integer, key text COLLATE "C");

-- name: duplicates
-- Each record that has the key of an earlier one.
CREATE TEMP TABLE ftran_skips AS
SELECT unit_no, record_no, 'repeats record ' || first AS message
  FROM (SELECT unit_no, record_no, min(record_no) OVER (PARTITION BY key) AS first FROM ftran_seen) AS seen
 WHERE record_no > first;
CREATE INDEX ON ftran_skips (unit_no);

-- name: of_unit
SELECT record_no, message FROM ftran_skips WHERE unit_no = %(unit_no)s

-- name: drop
DROP TABLE ftran_seen, ftran_skips
