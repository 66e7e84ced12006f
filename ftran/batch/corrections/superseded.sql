-- name: out_of_turn
-- Every row of a correction, and the records that were marked for a retry. Not those that were forced.
SELECT string_agg(record_no::text, ',')
  FROM (SELECT generate_series(1, %(total)s::integer) WHERE %(kind)s <> 'regular'
         UNION SELECT record_no FROM ftran.record_retry WHERE file_id = %(file_id)s
        EXCEPT SELECT record_no FROM ftran.record_retry WHERE file_id = %(file_id)s AND forced
        EXCEPT SELECT record_no FROM ftran.record_verdict WHERE file_id = %(file_id)s) AS chosen (record_no)

-- name: later
WHERE request_type = %(request_type)s AND undo_conflicts IS DISTINCT FROM 0
  AND ((start_tick >= %(place)s AND processed + skipped > 0) OR (file_id = %(own)s AND kind = 'whole'))
ORDER BY start_tick

-- name: copies
SELECT string_agg(record_no::text, ',')
  FROM (SELECT record_no FROM ftran.record_verdict WHERE file_id = %(file_id)s AND code = 'ALREADY_APPLIED'
         UNION
        SELECT record_no FROM ftran.file_request_detail
         WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = 'SKIPPED') AS copies

-- name: was_snapshot
SELECT FROM ftran.file_snapshot WHERE file_id = %(file_id)s AND applied_at IS NOT NULL

-- name: create
CREATE TEMP TABLE ftran_own (
    file_id bigint, place bigint, record_no integer, thing bigint, name text COLLATE "C", value bigint);
CREATE TEMP TABLE ftran_later (LIKE ftran_own)

-- name: after_purged
WITH doubted AS (DELETE FROM ftran_own RETURNING record_no)
INSERT INTO ftran.record_verdict
SELECT DISTINCT %(file_id)s, record_no, 'SUPERSEDED', 'may be older than a record that was purged',
       format('file %%s', %(purged)s::bigint)
  FROM doubted

-- name: judge
-- A row of rejects ranks as its root. What counts is the last word on each value.
WITH ranked AS (
    SELECT said.*, coalesce(t.root_record_no, said.record_no) AS turn
      FROM (SELECT *, true AS is_own FROM ftran_own UNION ALL SELECT *, false FROM ftran_later) AS said
      JOIN ftran.file_request AS f USING (file_id)
      LEFT JOIN ftran.record_tie AS t ON (t.file_id, t.record_no) = (said.file_id, said.record_no) AND f.kind = 'rejects'
), last_word AS (
    SELECT DISTINCT ON (thing, name) * FROM ranked WHERE NOT is_own
     ORDER BY thing, name, place DESC, turn DESC, file_id DESC
), sorted AS (
    -- Rejects may have been sorted, so that the fix of a later record comes first.
    SELECT *, max(ARRAY[turn, record_no, value]) OVER (PARTITION BY thing, name ORDER BY record_no) AS above
      FROM ranked WHERE is_own
), overtaken AS (
    SELECT record_no, file_id, later_no, place, turn, string_agg(DISTINCT name, ', ') AS names
      FROM (SELECT own.record_no, later.file_id, later.record_no AS later_no, later.place, later.turn, name
              FROM ranked AS own JOIN last_word AS later USING (thing, name)
             WHERE own.is_own AND (later.place, later.turn) > (own.place, own.turn) AND later.value <> own.value
             UNION ALL
            SELECT record_no, file_id, above[2], place, above[1], name
              FROM sorted WHERE above[1] > turn AND above[3] <> value) AS both_kinds
     GROUP BY 1, 2, 3, 4, 5)
INSERT INTO ftran.record_verdict
SELECT DISTINCT ON (record_no) %(file_id)s, record_no, 'SUPERSEDED', 'would overwrite what a later record has set',
       CASE WHEN later_no = 0 THEN format('file %%s, a full snapshot, no longer has its row', file_id)
            ELSE format('record %%s of file %%s has set %%s', later_no, file_id, names) END
  FROM overtaken ORDER BY record_no, place DESC, turn DESC

-- name: drop
DROP TABLE ftran_own, ftran_later
