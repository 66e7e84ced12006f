-- name: forget
WITH verdicts AS (DELETE FROM ftran.record_verdict WHERE file_id = %(file_id)s),
     repeats AS (DELETE FROM ftran.record_repeat WHERE file_id = %(file_id)s)
DELETE FROM ftran.record_replacement WHERE file_id = %(file_id)s

-- name: has_any
-- Ties to judge by, or anything to forget.
SELECT FROM ftran.record_tie WHERE file_id = %(file_id)s OR root_file_id = %(file_id)s
UNION ALL SELECT FROM ftran.record_verdict WHERE file_id = %(file_id)s
UNION ALL SELECT FROM ftran.record_repeat WHERE file_id = %(file_id)s
UNION ALL SELECT FROM ftran.record_replacement WHERE file_id = %(file_id)s
LIMIT 1

-- name: has_ties
SELECT FROM ftran.record_tie WHERE file_id = %(file_id)s OR root_file_id = %(file_id)s LIMIT 1

-- name: create
-- Twins have the same `one` and `two`: the hashes of an id, or the file and number of a root.
CREATE TEMP TABLE ftran_met (
    one bigint, two bigint, by_id boolean DEFAULT true, file_id bigint, record_no integer,
    digest bigint, equals_file_id bigint, purged_fate text);
CREATE TEMP TABLE ftran_fields (file_id bigint, record_no integer, hashes jsonb)

-- name: of_ties
-- A record of the file may itself be a root, and be tried again after a row that is tied to it.
WITH roots AS (SELECT DISTINCT root_file_id, root_record_no FROM ftran.record_tie
                WHERE file_id = %(file_id)s OR root_file_id = %(file_id)s)
INSERT INTO ftran_met (one, two, by_id, file_id, record_no, equals_file_id)
SELECT root_file_id, root_record_no, false, root_file_id, root_record_no, NULL FROM roots
 UNION ALL
SELECT root_file_id, root_record_no, false, file_id, record_no, equals_file_id
  FROM roots JOIN ftran.record_tie USING (root_file_id, root_record_no)

-- name: weigh
-- What each twin means for this file's waiting record. One that waits in a later file is judged with that file.
CREATE TEMP TABLE ftran_weighed AS
SELECT one, two, by_id, file_id, record_no, digest, equals_file_id, start_tick, is_purged,
       purged_fate IS NOT NULL OR (fate IN ('waiting', 'outstanding', 'ignored') AND status IS DISTINCT FROM 'ERROR')
           AS is_unanswered,
       CASE WHEN fate = 'waiting' AND file_id = %(file_id)s THEN
                CASE WHEN status IS NOT NULL AND %(is_pending)s THEN 'set aside' ELSE 'own' END
            WHEN fate = 'waiting' AND file_id = ANY(%(taken_over)s::bigint[]) THEN 'outstanding'
            WHEN fate = 'waiting' AND file_id <> one AND NOT coalesce(start_tick < %(tick)s, start_tick > 0, false)
                THEN 'later'
            WHEN fate = 'replaced' AND NOT by_id AND corrected_by_record IS NULL THEN 'replaced unseen'
            ELSE coalesce(purged_fate, fate) END AS fate
  FROM ftran_twins

-- name: judge
CREATE TEMP TABLE ftran_judged AS
WITH own AS (SELECT w.*, coalesce(r.forced, false) AS forced
               FROM ftran_weighed AS w LEFT JOIN ftran.record_retry AS r USING (file_id, record_no)
              WHERE fate = 'own'),
     ranks (fate, rank) AS (
         VALUES ('applied', 1), ('partly undone', 2), ('waiting', 3), ('ignored', 4), ('replaced unseen', 5)),
     holders AS (SELECT DISTINCT ON (one, two, rank) w.*, rank FROM ftran_weighed AS w JOIN ranks USING (fate)
                  ORDER BY one, two, rank, is_purged, start_tick, record_no),
     applied AS (SELECT DISTINCT ON (one, two, digest) * FROM ftran_weighed WHERE fate = 'applied' AND by_id
                  ORDER BY one, two, digest, start_tick, record_no)
SELECT DISTINCT ON (record_no) *
  FROM (SELECT o.record_no, 0 AS rank, o.by_id, h.fate, h.file_id, h.record_no AS twin_no, h.is_purged
          FROM own AS o JOIN applied AS h USING (one, two, digest)
         UNION ALL
        SELECT o.record_no, 0, o.by_id, h.fate, h.file_id, h.record_no, h.is_purged
          FROM own AS o JOIN ftran_weighed AS h ON (h.one, h.two, h.file_id) = (o.one, o.two, o.equals_file_id)
         WHERE h.fate IN ('applied', 'skipped', 'waiting')
         UNION ALL
        SELECT o.record_no, h.rank, o.by_id, h.fate, h.file_id, h.record_no, h.is_purged
          FROM own AS o JOIN holders AS h USING (one, two)
         WHERE NOT (o.forced AND h.fate IN ('partly undone', 'ignored', 'replaced unseen'))) AS found
 ORDER BY record_no, rank, by_id DESC

-- name: note_replacements
INSERT INTO ftran.record_replacement
SELECT %(file_id)s, min(first.record_no), h.file_id, h.record_no
  FROM (SELECT one, two, min(record_no) AS record_no FROM ftran_weighed AS w
         WHERE fate = 'own' AND NOT EXISTS (SELECT FROM ftran_judged WHERE record_no = w.record_no)
         GROUP BY one, two) AS first
  JOIN ftran_weighed AS h USING (one, two)
 WHERE h.fate = 'outstanding' AND h.file_id <> %(file_id)s
 GROUP BY h.file_id, h.record_no

-- name: note_repeats
INSERT INTO ftran.record_repeat
SELECT file_id, record_no, first_no, CASE fate WHEN 'applied' THEN fate WHEN 'set aside' THEN 'waiting' END
  FROM (SELECT *, min(record_no) OVER same AS first_no, count(*) OVER same AS twins
          FROM ftran_weighed WHERE by_id AND file_id = %(file_id)s AND fate NOT IN ('skipped', 'copy')
        WINDOW same AS (PARTITION BY one, two)) AS repeats
 WHERE twins > 1

-- name: to_compare
SELECT sides.file_id, string_agg(DISTINCT sides.record_no::text, ',')
  FROM ftran_judged AS j, LATERAL (VALUES (%(file_id)s, j.record_no), (j.file_id, j.twin_no)) AS sides (file_id, record_no)
 WHERE rank = 1 AND NOT is_purged GROUP BY sides.file_id

-- name: note_verdicts
WITH differing AS (
    SELECT j.record_no, string_agg(name, ', ' ORDER BY name) AS fields
      FROM ftran_judged AS j
      JOIN ftran_fields AS mine ON (mine.file_id, mine.record_no) = (%(file_id)s, j.record_no)
      JOIN ftran_fields AS theirs ON (theirs.file_id, theirs.record_no) = (j.file_id, j.twin_no),
           jsonb_object_keys(mine.hashes) AS name
     WHERE rank = 1 AND mine.hashes -> name <> theirs.hashes -> name GROUP BY j.record_no
), worded AS (
    SELECT j.*, fields, format('record %%s of file %%s', twin_no, file_id) AS twin,
           CASE WHEN by_id THEN 'has the id of' ELSE 'replaces' END AS stands_for,
           CASE WHEN rank = 0 OR (rank = 1 AND fields IS NULL AND NOT is_purged) THEN 'ALREADY_APPLIED'
                WHEN rank = 1 AND by_id THEN 'ID_REUSED' WHEN rank IN (1, 5) THEN 'ALREADY_CORRECTED'
                WHEN rank = 2 THEN 'PARTLY_UNDONE' WHEN rank = 3 THEN 'HELD_BACK' ELSE 'GIVEN_UP' END AS code
      FROM ftran_judged AS j LEFT JOIN differing USING (record_no))
INSERT INTO ftran.record_verdict
SELECT %(file_id)s, record_no, code,
       CASE WHEN code = 'ALREADY_APPLIED' THEN
                CASE fate WHEN 'applied' THEN 'was already applied, as ' ELSE 'was already taken, as ' END || twin
            ELSE stands_for || ' a record that ' || CASE fate
                WHEN 'applied' THEN 'was applied with other values' WHEN 'waiting' THEN 'waits'
                WHEN 'partly undone' THEN 'an undo did not wholly take back' WHEN 'ignored' THEN 'a person gave up'
                ELSE 'was corrected before' END END,
       CASE WHEN code <> 'ALREADY_APPLIED' THEN twin || coalesce(', which differs in ' || fields, '') END
  FROM worded

-- name: drop_judged_repeats
DELETE FROM ftran.record_repeat AS r USING ftran_judged AS j WHERE r.file_id = %(file_id)s AND r.record_no = j.record_no

-- name: has_repeats
SELECT FROM ftran.record_repeat WHERE file_id = %(file_id)s LIMIT 1

-- name: unanswered
SELECT file_id, array_agg(own_no ORDER BY own_no), array_agg(record_no ORDER BY own_no)
  FROM (SELECT DISTINCT ON (o.record_no) o.record_no AS own_no, h.file_id, h.record_no
          FROM ftran_weighed AS o
          JOIN (SELECT DISTINCT ON (one, two) * FROM ftran_weighed
                 WHERE is_unanswered AND start_tick IS NOT NULL AND fate IN ('outstanding', 'ignored', 'waiting')
                 ORDER BY one, two, start_tick, record_no) AS h USING (one, two)
         WHERE o.fate = 'own' ORDER BY o.record_no, h.start_tick) AS pairs
 GROUP BY file_id

-- name: note_post_keys
INSERT INTO ftran.record_retry AS r (file_id, record_no, post_key)
SELECT %(file_id)s, * FROM unnest(%(records)s::integer[], %(keys)s::text[])
    ON CONFLICT (file_id, record_no) DO UPDATE SET post_key = coalesce(r.post_key, excluded.post_key)

-- name: drop
DROP TABLE ftran_twins, ftran_weighed, ftran_judged, ftran_fields

-- name: replace_repeats
-- A record that failed gives way to a later one of its file that was applied under the same id.
INSERT INTO ftran.record_replacement
SELECT file_id, applied.record_no, file_id, failed.record_no
  FROM ftran.record_repeat AS applied JOIN ftran.record_repeat AS failed USING (file_id, first_no)
 WHERE file_id = %(file_id)s AND applied.fate = 'applied' AND failed.record_no < applied.record_no
