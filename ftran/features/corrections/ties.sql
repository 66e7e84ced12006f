-- name: create
CREATE TEMP TABLE ftran_loaded (file_id bigint, record_no integer, line bigint, digest bigint, key bigint, id bigint);
CREATE TEMP TABLE ftran_rows (LIKE ftran_loaded);
CREATE TEMP TABLE ftran_ties (record_no integer, root_file bigint, root_record integer)

-- name: retried
SELECT string_agg(record_no::text, ',') FROM ftran.record_retry WHERE file_id = %(old)s

-- name: named_and_absent
SELECT string_agg(record_no::text, ',') FROM ftran.file_request_detail AS d
 WHERE file_id = %(named)s AND line IN (SELECT line FROM ftran_rows)
   AND NOT EXISTS (SELECT FROM ftran_loaded WHERE (file_id, record_no) = (d.file_id, d.record_no))

-- name: members
-- The records of the corrected file and its relatives. The head of a root is the one that tells how it stands.
CREATE TEMP TABLE ftran_members AS
SELECT *, row_number() OVER (PARTITION BY root_file, root_record ORDER BY rank, file_id) = 1 AS is_head
  FROM (SELECT f.file_id, f.record_no, f.line, f.digest, f.key, f.id, f.fate AS own_fate,
               coalesce(t.root_file_id, f.file_id) AS root_file, coalesce(t.root_record_no, f.record_no) AS root_record,
               f.file_id = %(named)s AS is_named,
               f.fate IN ('outstanding', 'ignored', 'replaced', 'waiting') OR r.record_no IS NOT NULL OR %(went_on)s
                   OR (f.fate = 'applied' AND (t.record_no IS NOT NULL OR h.kind = 'correction')) AS was_reject,
               h.kind = 'correction' AS is_untied,
               CASE WHEN f.fate = 'waiting' AND h.kind <> 'regular' AND f.start_tick IS NULL THEN 9
                    ELSE array_position('{applied,waiting,ignored,outstanding,replaced,skipped}', f.fate) END AS rank
          FROM ftran_fated AS f
          JOIN ftran.file_request AS h USING (file_id)
          LEFT JOIN ftran.record_retry AS r USING (file_id, record_no)
          LEFT JOIN ftran.record_tie AS t
                 ON (t.file_id, t.record_no) = (f.file_id, f.record_no)
                AND (t.root_file_id IN (SELECT file_id FROM ftran_fated) OR f.fate = 'copy')
         WHERE f.fate <> 'undone') AS ranked

-- name: roots
CREATE TEMP TABLE ftran_roots AS
SELECT root_file, root_record, min(own_fate) FILTER (WHERE is_head) AS fate, false AS is_open,
       false AS is_closed,
       min(record_no) FILTER (WHERE is_named) AS named_no,
       bool_or(was_reject AND (is_named OR is_untied)) AS is_reject,
       min(file_id) FILTER (WHERE file_id > %(named)s AND own_fate NOT IN ('skipped', 'copy')) AS corrected_by
  FROM ftran_members GROUP BY root_file, root_record

-- name: narrow_to_rejects
-- Rejects are not compared with their file's other records, nor with what was replaced before they were written.
WITH untied AS (DELETE FROM ftran_ties)
DELETE FROM ftran_roots WHERE NOT is_reject OR (fate = 'applied' AND corrected_by <= %(after)s)

-- name: open
-- A row may replace an open root. One that is left over may also be another try at a closed one.
UPDATE ftran_roots
   SET is_open = fate = 'outstanding' OR (%(is_whole)s AND fate = 'waiting'),
       is_closed = fate = 'ignored' OR (NOT %(is_whole)s AND fate IN ('applied', 'waiting'))
 WHERE NOT %(is_whole)s OR fate <> 'applied'

-- name: pair
-- Occurrence for occurrence.
WITH free_rows AS (
    SELECT record_no, {column} AS value, row_number() OVER (same ORDER BY record_no) AS nth, count(*) OVER same AS alike
      FROM ftran_rows AS r WHERE {column} IS NOT NULL AND NOT EXISTS (SELECT FROM ftran_ties WHERE record_no = r.record_no)
    WINDOW same AS (PARTITION BY {column})
), free_roots AS (
    SELECT *, row_number() OVER (same ORDER BY root_file, root_record) AS nth, count(*) OVER same AS alike
      FROM (SELECT DISTINCT root_file, root_record, {column} AS value
              FROM ftran_roots AS o JOIN ftran_members USING (root_file, root_record)
             WHERE ({roots}) AND {column} IS NOT NULL AND EXISTS (SELECT FROM free_rows) AND NOT EXISTS (
                   SELECT FROM ftran_ties WHERE (root_file, root_record) = (o.root_file, o.root_record))) AS chosen
    WINDOW same AS (PARTITION BY value))
INSERT INTO ftran_ties
SELECT DISTINCT ON (root_file, root_record) record_no, root_file, root_record
  FROM free_rows AS r JOIN free_roots AS o USING (value, nth)
 WHERE NOT {is_unique} OR (r.alike = 1 AND o.alike = 1)
 ORDER BY root_file, root_record, record_no

-- name: proof
SELECT count(*) FILTER (WHERE fate = 'applied'), (SELECT count(*) FROM ftran_ties),
       count(*) FILTER (WHERE fate = 'outstanding')
  FROM ftran_roots

-- name: first_missing
SELECT file_id, record_no, line FROM ftran_members AS m
 WHERE is_head AND own_fate = 'applied'
   AND NOT EXISTS (SELECT FROM ftran_ties WHERE (root_file, root_record) = (m.root_file, m.root_record))
 ORDER BY file_id, record_no LIMIT 1

-- name: not_open
SELECT number FROM unnest(%(records)s::integer[]) AS number
 WHERE NOT EXISTS (SELECT FROM ftran_roots WHERE named_no = number AND is_open)

-- name: pair_as_told
-- Only once just as many rows are left, so that those which can be tied otherwise need not be named.
WITH free_rows AS (
    SELECT record_no, row_number() OVER (ORDER BY record_no) AS nth FROM ftran_rows AS r
     WHERE NOT EXISTS (SELECT FROM ftran_ties WHERE record_no = r.record_no)
), told AS (
    SELECT root_file, root_record, row_number() OVER (ORDER BY min(place)) AS nth
      FROM unnest(%(records)s::integer[]) WITH ORDINALITY AS given (named_no, place) JOIN ftran_roots AS o USING (named_no)
     WHERE NOT EXISTS (SELECT FROM ftran_ties WHERE (root_file, root_record) = (o.root_file, o.root_record))
     GROUP BY root_file, root_record)
INSERT INTO ftran_ties
SELECT record_no, root_file, root_record FROM free_rows JOIN told USING (nth)
 WHERE %(with_new_rows)s OR (SELECT count(*) FROM free_rows) = (SELECT count(*) FROM told)

-- name: leftovers
SELECT (SELECT count(*) FROM ftran_rows) - (SELECT count(*) FROM ftran_ties),
       count(*) FILTER (WHERE is_open), count(*) FILTER (WHERE is_closed)
  FROM ftran_roots AS o
 WHERE NOT EXISTS (SELECT FROM ftran_ties WHERE (root_file, root_record) = (o.root_file, o.root_record))

-- name: copied
-- Such a row names its record, so it is no stand-in for another that happens to be left.
SELECT line FROM ftran_rows LEFT JOIN ftran_ties USING (record_no) WHERE line IS NOT NULL
 GROUP BY line HAVING count(*) > 1 AND bool_or(root_file IS NULL) ORDER BY line LIMIT 1

-- name: pair_leftovers
INSERT INTO ftran_ties
SELECT record_no, root_file, root_record
  FROM (SELECT record_no, row_number() OVER (ORDER BY record_no) AS nth FROM ftran_rows AS r
         WHERE NOT EXISTS (SELECT FROM ftran_ties WHERE record_no = r.record_no)) AS free_rows
  JOIN (SELECT *, row_number() OVER (ORDER BY root_file, root_record) AS nth FROM ftran_roots AS o
         WHERE CASE WHEN %(is_open)s THEN is_open ELSE is_closed END AND NOT EXISTS (
               SELECT FROM ftran_ties WHERE (root_file, root_record) = (o.root_file, o.root_record))) AS free_roots
 USING (nth)

-- name: may_be_either
SELECT t.record_no FROM ftran_ties AS t
  JOIN ftran_rows AS r USING (record_no)
  JOIN ftran_members AS applied USING (root_file, root_record, digest)
  JOIN ftran_members AS other ON other.key = r.key AND other.is_head AND other.own_fate = 'outstanding'
 WHERE applied.own_fate = 'applied' AND r.line IS NULL AND r.id IS NULL AND %(after)s::bigint IS NULL
   AND NOT EXISTS (SELECT FROM ftran_ties WHERE (root_file, root_record) = (other.root_file, other.root_record))
 LIMIT 1

-- name: outstanding
SELECT coalesce(named_no, root_record) FROM ftran_roots AS o
 WHERE is_open AND NOT EXISTS (SELECT FROM ftran_ties WHERE (root_file, root_record) = (o.root_file, o.root_record))
 ORDER BY 1 LIMIT %(most)s

-- name: keep
INSERT INTO ftran.record_tie
SELECT %(file_id)s, t.record_no, t.root_file, t.root_record, m.file_id
  FROM ftran_ties AS t JOIN ftran_rows AS r USING (record_no)
  LEFT JOIN ftran_members AS m ON (m.root_file, m.root_record, m.digest) = (t.root_file, t.root_record, r.digest) AND m.is_head

-- name: force
INSERT INTO ftran.record_retry (file_id, record_no, forced) SELECT file_id, record_no, true FROM ftran_rows

-- name: drop
DROP TABLE ftran_fated, ftran_members, ftran_roots, ftran_rows, ftran_ties
