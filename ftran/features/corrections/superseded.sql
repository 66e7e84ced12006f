-- name: out_of_order
-- Every row of a correction, or of a file that a correction went ahead of, and the records that were marked for
-- a retry. Not those that were forced.
SELECT string_agg(record_no::text, ',')
  FROM (SELECT generate_series(1, %(total)s::integer) WHERE %(kind)s <> 'regular' OR %(is_overtaken)s
         UNION SELECT record_no FROM ftran.record_retry WHERE file_id = %(file_id)s
        EXCEPT SELECT record_no FROM ftran.record_retry WHERE file_id = %(file_id)s AND forced
        EXCEPT SELECT record_no FROM ftran.record_verdict WHERE file_id = %(file_id)s) AS chosen (record_no)

-- name: later
WHERE request_type = %(request_type)s AND undo_conflicts IS DISTINCT FROM 0
  AND (((start_tick >= %(place)s OR file_id = ANY(%(family)s::bigint[])) AND processed + skipped > 0)
       OR (file_id = %(own)s AND kind = 'whole'))
ORDER BY start_tick

-- name: higher_sequence
-- Of the files that began before this one, unless a person has let it go over them.
WHERE request_type = %(request_type)s AND feed = %(feed)s AND kind = 'regular' AND {since_restart}
  AND sequence_number > (SELECT sequence_number FROM ftran.file_request WHERE file_id = %(file_id)s)
  AND coalesce(start_tick, end_tick) < %(start_tick)s
  AND NOT EXISTS (SELECT FROM ftran.file_hold WHERE file_id = %(file_id)s AND reason = 'LATE_FILE')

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
-- The whole file again may have its rows in other places, so a record is ranked on two scales: where its root
-- stood in the first file, and where it stands in the latest whole one. What counts is the last word on each value.
WITH ranked AS (
    SELECT said.*, scale, rank, f.kind
      FROM (SELECT *, true AS is_own FROM ftran_own UNION ALL SELECT *, false FROM ftran_later) AS said
      JOIN ftran.file_request AS f USING (file_id)
      LEFT JOIN ftran.record_tie AS t ON (t.file_id, t.record_no) = (said.file_id, said.record_no) AND f.kind <> 'regular'
      LEFT JOIN ftran.file_request AS root ON root.file_id = t.root_file_id
      LEFT JOIN ftran.record_tie AS w
             ON (w.file_id, w.root_file_id, w.root_record_no) = (%(whole)s::bigint, t.root_file_id, t.root_record_no),
           LATERAL (VALUES ('first', CASE WHEN f.kind = 'regular' OR place <> %(place)s THEN
                                              coalesce(t.root_record_no, said.record_no)
                                          WHEN root.kind = 'regular' THEN t.root_record_no END),
                           ('whole', CASE WHEN f.kind = 'rejects' THEN coalesce(w.record_no, t.root_record_no)
                                          ELSE said.record_no END)) AS scales (scale, rank)
     WHERE rank IS NOT NULL AND (scale = 'first' OR is_own OR place <> %(place)s OR said.file_id >= %(whole)s)
), last_word AS (
    SELECT DISTINCT ON (scale, thing, name) * FROM ranked WHERE NOT is_own
     ORDER BY scale, thing, name, place DESC, rank DESC, file_id DESC
), ahead AS (
    -- Rejects may have been sorted anew, so that a later record is applied first.
    SELECT *, max(ARRAY[rank, record_no, value]) OVER (PARTITION BY scale, thing, name ORDER BY record_no) AS last
      FROM ranked WHERE is_own AND kind = 'rejects'
), overtaken AS (
    SELECT own.record_no, later.file_id, later.record_no AS later_no, later.place, later.rank, name
      FROM ranked AS own JOIN last_word AS later USING (scale, thing, name)
     WHERE own.is_own AND (later.place, later.rank) > (own.place, own.rank) AND later.value <> own.value
     UNION ALL
    SELECT record_no, file_id, last[2], place, last[1], name
      FROM ahead WHERE last[1] > rank AND last[3] <> value)
INSERT INTO ftran.record_verdict
SELECT DISTINCT ON (record_no) %(file_id)s, record_no, 'SUPERSEDED', 'would overwrite what a later record has set',
       CASE WHEN later_no = 0 THEN format('file %%s, a full snapshot, no longer has its row', file_id)
            ELSE format('record %%s of file %%s has set %%s', later_no, file_id, string_agg(DISTINCT name, ', ')) END
  FROM overtaken GROUP BY record_no, file_id, later_no, place ORDER BY record_no, place DESC, max(rank) DESC

-- name: drop
DROP TABLE ftran_own, ftran_later
