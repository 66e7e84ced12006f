-- name: add_totals
INSERT INTO ftran.file_figures (file_id, totals) VALUES (%s, %s)

-- name: kept
SELECT to_jsonb(k)::text FROM ftran.file_figures AS k WHERE file_id = %s

-- name: revisions
-- A new relative changes it too.
SELECT sum(revision + 1)::bigint FROM ftran.file_request WHERE file_id = ANY(%s::bigint[])

-- name: keep
-- Whoever worked from an older snapshot must not overwrite what a purge or an erasure has kept.
INSERT INTO ftran.file_figures AS k (file_id, totals, revisions, figures, is_final)
VALUES (%(file_id)s, %(totals)s, %(revisions)s, %(figures)s, %(is_final)s)
    ON CONFLICT (file_id) DO UPDATE
       SET totals = CASE WHEN excluded.is_final THEN excluded.totals ELSE excluded.totals || k.totals END,
           revisions = excluded.revisions, figures = excluded.figures, is_final = excluded.is_final
     WHERE coalesce(k.revisions < excluded.revisions OR (k.revisions = excluded.revisions AND NOT k.is_final), true)

-- name: note_erased
UPDATE ftran.file_figures SET erased = %s, totals = %s, figures = NULL WHERE file_id = %s

-- name: has_erased
SELECT FROM ftran.erased_records WHERE file_id = %s LIMIT 1

-- name: create
CREATE TEMP TABLE ftran_related (file_id bigint, record_no integer, root_file bigint, root_record integer)

-- name: members
-- Tied records and their roots. Then those that an undo left, and those of corrections from before there were ties.
WITH ties AS (SELECT file_id, record_no, root_file_id, root_record_no FROM ftran.record_tie
               WHERE file_id = ANY(%(family)s::bigint[]) AND root_file_id = ANY(%(family)s::bigint[])),
     alone (file_id, record_no) AS (
        SELECT root_file_id, root_record_no FROM ties
         UNION
        SELECT file_id, record_no FROM ftran.record_undo WHERE file_id = ANY(%(family)s::bigint[]) AND record_no > 0
         UNION
        SELECT file_id, record_no FROM ftran.file_request_detail JOIN ftran.file_request AS f USING (file_id)
         WHERE file_id = ANY(%(family)s::bigint[]) AND file_request_detail.status <> 'PROCESSED'
           AND ((corrected_by IS NOT NULL AND corrected_by_record IS NULL)
                OR (kind = 'correction' AND file_request_detail.status = 'SKIPPED'))
         UNION
        SELECT file_id, generate_series(1, total::integer) FROM ftran.file_request
         WHERE file_id = ANY(%(family)s::bigint[]) AND kind = 'correction' AND screened_at IS NULL AND processed = 0)
INSERT INTO ftran_related
SELECT DISTINCT ON (file_id, record_no) file_id, record_no, root_file_id, root_record_no
  FROM (SELECT *, 1 AS rank FROM ties UNION ALL SELECT *, *, 2 FROM alone) AS members
 ORDER BY file_id, record_no, rank

-- name: moves
-- Of a root's records, those count that are applied. If none is, the one counts that tells how it stands.
-- A correction without ties replaced all failed records, so only as many give way as it has rows of its own.
WITH heirs (heir_id, rows) AS MATERIALIZED (
    SELECT file_id, total - (SELECT count(*) FROM ftran_standing WHERE file_id = f.file_id AND status = 'SKIPPED')
      FROM ftran.file_request AS f WHERE file_id = ANY(%(family)s::bigint[]) AND kind = 'correction'
), usual AS (
    SELECT s.*, u.record_no IS NOT NULL AND s.status IS NULL AS is_left,
           CASE WHEN s.fate = 'waiting' THEN 'waiting'
                WHEN s.status IN ('ERROR', 'RETRYLIMITEXCEED') THEN 'failed'
                WHEN s.status IS NOT NULL THEN 'skipped'
                WHEN f.undone_at IS NULL THEN 'applied' ELSE 'undone' END AS usual,
           coalesce(f.kind = 'correction' AND (s.status = 'SKIPPED' OR (f.screened_at IS NULL AND f.processed = 0))
                    OR (s.corrected_by_record IS NULL
                        AND row_number() OVER (PARTITION BY s.corrected_by ORDER BY s.file_id, s.record_no) <= heirs.rows),
                    false) AS gave_way_untied
      FROM ftran_standing AS s JOIN ftran.file_request AS f USING (file_id)
      LEFT JOIN ftran.record_undo AS u USING (file_id, record_no)
      LEFT JOIN heirs ON heirs.heir_id = s.corrected_by
), counted AS (
    SELECT file_id, record_no, usual,
           CASE WHEN is_left OR usual = 'applied' THEN 'applied'
                WHEN gave_way_untied THEN %(elsewhere)s
                WHEN row_number() OVER (
                    PARTITION BY root_file, root_record
                        ORDER BY (is_left OR usual = 'applied') DESC, usual = 'waiting' DESC, corrected_by IS NOT NULL,
                                 (status = 'SKIPPED' AND file_id <> root_file) IS TRUE, file_id) = 1 THEN usual
                ELSE %(elsewhere)s END AS outcome
      FROM usual)
SELECT file_id, string_agg(record_no::text, ','), usual, outcome
  FROM counted WHERE usual <> outcome GROUP BY file_id, usual, outcome

-- name: drop
DROP TABLE ftran_standing

-- name: files
-- The regular files of those days, each with its corrections of any day.
WITH RECURSIVE family AS (
    SELECT file_id AS first_id, file_id, request_type, coalesce(feed_name, feed, '') AS feed,
           width_bucket(accepted_at, %(starts)s::timestamptz[]) AS day_no
      FROM ftran.file_request
     WHERE corrects_file_id IS NULL AND accepted_at >= %(since)s AND accepted_at < %(before)s
       AND (%(request_types)s::text[] IS NULL OR request_type = ANY(%(request_types)s))
     UNION ALL
    SELECT first_id, f.file_id, family.request_type, family.feed, day_no
      FROM family JOIN ftran.file_request AS f ON f.corrects_file_id = family.file_id)
SELECT coalesce(json_agg(json_build_array(
           first_id, file_id, family.request_type, family.feed, day_no, layout IS NULL AND member_count = 0, purged_at IS NOT NULL,
           undone_at IS NOT NULL, coalesce(undo_conflicts, 0), revision + 1, total, processed, failed, skipped, pending,
           coalesce(k.totals, '{}'), k.revisions, k.figures) ORDER BY first_id, file_id), '[]')::text
  FROM family JOIN ftran.file_request AS f USING (file_id) LEFT JOIN ftran.file_figures AS k USING (file_id)
