-- name: begin
-- One view of the staging tables, so that the counts add up. Every join here is of whole tables.
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
SET LOCAL enable_nestloop = off

-- name: drop_undone
-- Undo goes by history, which the staging tables do not keep.
WITH undone AS (SELECT file_id FROM ftran.file_request WHERE request_type = %(type)s AND undone_at IS NOT NULL),
     unstaged AS (DELETE FROM {staged} WHERE ftran_file_id = ANY(ARRAY(TABLE undone)))
DELETE FROM ftran.history_migrated WHERE old_table = %(table)s AND file_id = ANY(ARRAY(TABLE undone))

-- name: distinct
-- Each snapshot once, however many exports hold it. A row that went from A to B and back within
-- one tick of the clock has two equal snapshots, so an export's second is not a repeat of its first.
SELECT DISTINCT ON ({columns}, ftran_occurrence) *
  FROM (SELECT *, row_number() OVER (PARTITION BY {columns}, ftran_file_id ORDER BY ftran_record_no) AS ftran_occurrence
          FROM {staged}) AS staged
 ORDER BY {columns}, ftran_occurrence, ftran_file_id

-- name: snapshots
-- Each with its approved attributes, and those of the snapshot before it.
CREATE TEMP TABLE ftran_snapshots AS
SELECT ftran_file_id, ftran_record_no, {columns},
       row_number() OVER by_row - rank() OVER by_date AS ftran_tick {attributes}
  FROM ({distinct}) AS snapshots
WINDOW by_row AS (PARTITION BY {key} ORDER BY {date}, ftran_file_id, ftran_record_no),
       by_date AS (PARTITION BY {key} ORDER BY {date});
ANALYZE ftran_snapshots (ftran_file_id, ftran_record_no, {columns});
CREATE TEMP TABLE ftran_owners (
    file_id bigint, record_no integer, changed boolean, event_id uuid, changed_at timestamptz,
    old_date timestamp, entity text,
    section text, code text COLLATE "C", actor text, key_values text[] COLLATE "C", column_names text[],
    before text[], after text[], old_columns text[]
)

-- name: spans
-- What a joined row held, from when until when. Its first values also stand for the time before.
CREATE TEMP TABLE {name} ON COMMIT DROP AS
SELECT {columns}, CASE WHEN ftran_was IS NULL THEN '-infinity' ELSE {date} END AS ftran_since,
       lead({date}, 1, 'infinity') OVER by_row AS ftran_until
  FROM (SELECT *, lag({values}) OVER by_row AS ftran_was FROM ({distinct}) AS snapshots
        WINDOW by_row AS (PARTITION BY {key} ORDER BY {date}, ftran_file_id, ftran_record_no)) AS versions
 WHERE ftran_was IS DISTINCT FROM {values}
WINDOW by_row AS (PARTITION BY {key} ORDER BY {date}, ftran_file_id, ftran_record_no);
ANALYZE {name}

-- name: owners
-- Each snapshot with each entity that it belongs to. Where an attribute changed, that is an event.
INSERT INTO ftran_owners
SELECT {once} t0.ftran_file_id, t0.ftran_record_no, changed,
       CASE WHEN changed THEN md5(ROW(%(table)s::text, %(entity)s::text, %(section)s::text, {code}, {key},
                                      t0.{date}, t0.ftran_tick)::text)::uuid END,
       t0.{date} AT TIME ZONE %(timezone)s, t0.{date},
       %(entity)s, %(section)s, {code}, t0.{author}::text, ARRAY[{key}]::text[],
       CASE WHEN changed THEN %(names)s::text[] END,
       CASE WHEN changed THEN t0.ftran_before END, CASE WHEN changed THEN t0.ftran_after END,
       CASE WHEN changed THEN nullif(%(old_columns)s::text[], %(names)s::text[]) END
  FROM (SELECT *, coalesce(ftran_before <> ftran_after, num_nonnulls(VARIADIC ftran_after) > 0) AS changed
          FROM (SELECT s.*, {before} AS ftran_before, {after} AS ftran_after
                  FROM ftran_snapshots AS s {row_ids} OFFSET 0) AS resolved) AS t0 {joins}
 WHERE {code} IS NOT NULL {conditions}

-- name: count_owners
SELECT (SELECT count(*) FROM ftran_snapshots), count(*), count(*) FILTER (WHERE events > 0), coalesce(sum(events), 0)::bigint
  FROM (SELECT count(*) FILTER (WHERE changed) AS events FROM ftran_owners GROUP BY file_id, record_no) AS owned

-- name: count_records
-- Those that never reached the staging table. Once its file is corrected, a failed record is skipped.
SELECT (SELECT count(*) FROM {staged}),
       coalesce(sum(CASE WHEN undone_at IS NULL THEN total - processed ELSE total END), 0)::bigint
  FROM ftran.file_request WHERE request_type = %(type)s

-- name: count_unstaged
-- Events whose snapshot is no longer staged, which a new run would take back.
SELECT count(*) FROM ftran.history_migrated AS e
 WHERE old_table = %(table)s
   AND NOT EXISTS (SELECT FROM ftran_snapshots AS t0
                    WHERE ARRAY[{key}]::text[] = e.key_values AND t0.{date} = e.old_date)

-- name: withdraw
-- An export that fills a gap, or a changed mapping, can show an event to be wrong.
DELETE FROM ftran.history_migrated AS e
 WHERE old_table = %(table)s
   AND NOT EXISTS (SELECT FROM ftran_owners AS o
                    WHERE o.event_id = e.event_id
                      AND (o.changed_at, o.actor, o.column_names, o.before, o.after, o.old_columns)
                          IS NOT DISTINCT FROM (e.changed_at, e.actor, e.column_names, e.before, e.after, e.old_columns))

-- name: add
INSERT INTO ftran.history_migrated (event_id, changed_at, old_date, file_id, record_no, old_table, entity, section, code,
                                    actor, key_names, key_values, column_names, before, after, old_columns)
SELECT event_id, changed_at, old_date, file_id, record_no, %(table)s, entity, section, code, actor, %(key_names)s,
       key_values, column_names, before, after, old_columns
  FROM ftran_owners AS o
 WHERE changed
   AND NOT EXISTS (SELECT FROM ftran.history_migrated WHERE old_table = %(table)s AND event_id = o.event_id)
