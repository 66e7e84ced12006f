-- name: create
CREATE TEMP TABLE ftran_seen (unit_no integer, record_no integer, key text COLLATE "C");

-- name: duplicates
-- Each record that has the key of an earlier one.
CREATE TEMP TABLE ftran_skips AS
SELECT unit_no, record_no, 'repeats record ' || first AS message
  FROM (SELECT unit_no, record_no, min(record_no) OVER (PARTITION BY key) AS first FROM ftran_seen) AS seen
 WHERE record_no > first;
CREATE INDEX ON ftran_skips (unit_no);

-- name: already_taken
-- Rows without a unit are the records of earlier files. Each of them stands for one equal record.
CREATE TEMP TABLE ftran_skips AS
SELECT unit_no, record_no, 'was already taken with the file that this one corrects' AS message
  FROM (SELECT unit_no, record_no,
               count(*) FILTER (WHERE unit_no IS NULL) OVER same AS taken,
               count(unit_no) OVER (same ORDER BY record_no ROWS UNBOUNDED PRECEDING) AS occurrence
          FROM ftran_seen WINDOW same AS (PARTITION BY key)) AS seen
 WHERE unit_no IS NOT NULL AND occurrence <= taken;
CREATE INDEX ON ftran_skips (unit_no);

-- name: of_unit
SELECT record_no, message FROM ftran_skips WHERE unit_no = %(unit_no)s

-- name: drop
DROP TABLE ftran_seen, ftran_skips
