-- name: code_columns
-- The columns that hold an entity's code: those of its sections, and those with a foreign key to one.
WITH sections AS (
    SELECT s.relation, a.attnum, a.attname FROM ftran.history_section AS s
      JOIN pg_attribute AS a ON a.attrelid = s.relation AND a.attname = s.code_column WHERE entity = %s)
SELECT relation::text, attname::text, true FROM sections
 UNION
SELECT conrelid::regclass::text, a.attname::text, false
  FROM sections AS s JOIN pg_constraint ON contype = 'f' AND confrelid = s.relation AND s.attnum = ANY(confkey)
  JOIN pg_attribute AS a ON a.attrelid = conrelid AND a.attnum = conkey[array_position(confkey, s.attnum)]

-- name: live_rows
SELECT count(*) FROM {table} WHERE {column}::text = ANY(%s)

-- name: history_values
SELECT DISTINCT unnest(before || after)
  FROM ftran.history_row JOIN unnest(%(sets)s::bigint[], %(rows)s::bigint[]) AS gone (change_set_id, row_no)
       USING (change_set_id, row_no)
 WHERE change_set_id = ANY(%(sets)s::bigint[])

-- name: drop_history
WITH gone AS (
    DELETE FROM ftran.history_row AS r USING unnest(%(sets)s::bigint[], %(rows)s::bigint[]) AS its (change_set_id, row_no)
     WHERE r.change_set_id = ANY(%(sets)s::bigint[]) AND (r.change_set_id, r.row_no) = (its.change_set_id, its.row_no)
    RETURNING r.change_set_id)
UPDATE ftran.history_change_set AS s SET row_count = row_count - fewer
  FROM (SELECT change_set_id, count(*) AS fewer FROM gone GROUP BY 1) AS g WHERE s.change_set_id = g.change_set_id

-- name: mentions
-- Changes to other entities that hold its code, such as a contact's link to its customer.
SELECT change_set_id, row_no, place, file_id
  FROM ftran.history_change_set AS s
  JOIN unnest(%(tables)s::text[], %(columns)s::text[]) AS held (relation, name) ON held.relation = s.relation::text
 CROSS JOIN array_position(s.column_names, held.name) AS place
  JOIN ftran.history_row AS r USING (change_set_id)
 WHERE place IS NOT NULL AND (r.before[place] = ANY(%(codes)s) OR r.after[place] = ANY(%(codes)s))

-- name: blank_mentions
UPDATE ftran.history_row AS r
   SET before = CASE WHEN before[%(place)s] = ANY(%(codes)s)
                     THEN before[:%(place)s - 1] || %(erased)s::text || before[%(place)s + 1:] ELSE before END,
       after = CASE WHEN after[%(place)s] = ANY(%(codes)s)
                    THEN after[:%(place)s - 1] || %(erased)s::text || after[%(place)s + 1:] ELSE after END,
       code = CASE WHEN %(place)s = code_places[1] AND code = ANY(%(codes)s) THEN %(erased)s ELSE code END,
       other_codes = CASE WHEN %(place)s = ANY(code_places) AND other_codes && %(codes)s
                          THEN ARRAY(SELECT one FROM unnest(other_codes) AS one WHERE one <> ALL(%(codes)s))
                          ELSE other_codes END
  FROM unnest(%(sets)s::bigint[], %(rows)s::bigint[]) AS its (change_set_id, row_no)
  JOIN ftran.history_change_set USING (change_set_id)
 WHERE r.change_set_id = ANY(%(sets)s::bigint[]) AND (r.change_set_id, r.row_no) = (its.change_set_id, its.row_no)

-- name: its_migrated
-- With those of an undone file, which are no longer shown.
FROM ftran.history_migrated
WHERE left(code, 100) = ANY(ARRAY(SELECT left(unnest(%(codes)s::text[]), 100))) AND code = ANY(%(codes)s)
  AND entity = %(entity)s

-- name: old_rows
SELECT old_table, key_names, array_agg(DISTINCT key_values::text), array_agg(DISTINCT file_id), count(*) {its_migrated}
 GROUP BY 1, 2

-- name: snapshots
-- Every snapshot of those rows, whether or not it made an event.
SELECT ftran_file_id, ftran_record_no FROM {staged} WHERE ARRAY[{key}]::text[]::text = ANY(%s)

-- name: migrated_values
SELECT DISTINCT unnest(before || after) {its_migrated}

-- name: drop_snapshots
-- An event that has lost its snapshot would stop the next migration.
WITH events AS (DELETE FROM ftran.history_migrated
                 WHERE old_table = %(old_table)s AND file_id = %(file_id)s AND record_no = ANY(%(records)s::integer[]))
DELETE FROM {staged} WHERE ftran_file_id = %(file_id)s AND ftran_record_no = ANY(%(records)s::integer[])

-- name: kept_files
WHERE layout IS NOT NULL AND emptied_at IS NULL ORDER BY file_id

-- name: containing
-- One pass over all the records, which spares most files a look of their own.
SELECT file_id FROM ftran.file_request_detail WHERE strpos(request, %(text)s) > 0 OR strpos(as_written, %(text)s) > 0
 UNION
SELECT file_id FROM ftran.work_unit

-- name: quoting_in_any_case
SELECT file_id, record_no, errors FROM ftran.file_request_detail
 WHERE status <> 'PROCESSED' AND strpos(lower(errors::text), lower(%s)) > 0

-- name: replaced
-- The records that these have replaced, with the field that each failed on.
SELECT d.file_id, d.record_no, d.error_field
  FROM ftran.file_request_detail AS d
  JOIN unnest(%s::bigint[], %s::integer[]) AS its (file_id, record_no)
    ON (d.corrected_by, d.corrected_by_record) = (its.file_id, its.record_no)
 WHERE d.status <> 'PROCESSED'

-- name: zips
SELECT member_of FROM ftran.file_request WHERE file_id = ANY(%s::bigint[]) AND member_of IS NOT NULL

-- name: refused
WHERE layout IS NULL AND member_count = 0 AND file_id IN (SELECT file_id FROM ftran.file_request_original) ORDER BY file_id

-- name: with_originals
SELECT DISTINCT file_id FROM ftran.file_request_original WHERE file_id = ANY(%s::bigint[])

-- name: holding
-- With the files that were refused for repeating one of them.
WHERE file_id = ANY(%(ids)s::bigint[]) OR (total = 0 AND sha256 = ANY(%(sha256s)s::text[]))
ORDER BY file_id

-- name: watched
SELECT file_id, folder || '/' || file_name FROM ftran.watched_file WHERE file_id = ANY(%s::bigint[])

-- name: receipts
SELECT file_id, recipient FROM ftran.outbox_event JOIN ftran.outbox_delivery USING (event_id)
 WHERE kind = 'receipt' AND file_id = ANY(%s::bigint[]) AND state = 'sent' AND facts::text LIKE '%%"record_no"%%'

-- name: unpublished
SELECT count(*) FROM ftran.outbox_event JOIN ftran.outbox_delivery USING (event_id)
 WHERE kind = 'changes' AND state IN ('waiting', 'flagged') AND EXISTS (
       SELECT FROM unnest(%s::bigint[]) AS id WHERE id BETWEEN (facts ->> 'first')::bigint AND (facts ->> 'last')::bigint)

-- name: awaiting_archive
SELECT file_id FROM ftran.file_request AS f
 WHERE file_id = ANY(%s::bigint[])
   AND (original_is_due OR EXISTS (SELECT FROM ftran.journal_queue WHERE file_id = f.file_id))

-- name: request_types
SELECT DISTINCT request_type FROM ftran.request_type_version

-- name: any_unsealed
SELECT FROM ftran.erasure WHERE NOT EXISTS (SELECT FROM ftran.erasure_key) LIMIT 1

-- name: is_logged
SELECT FROM ftran.erasure WHERE erasure_id = %s

-- name: log
INSERT INTO ftran.erasure
VALUES (%(erasure_id)s, %(erased_at)s, %(actor)s, %(ticket)s, %(entity)s, %(removed)s)

-- name: give_up
-- Those that a cancel left, and those that would be outstanding again if what replaced them were undone.
UPDATE ftran.file_request_detail SET ignored_by = %(actor)s, replaced_status = NULL
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = 'IGNORE' AND ignored_by IS NULL
   AND record_no = ANY(%(records)s::integer[])

-- name: blank
-- As a malformed record, it can never be applied. One that was skipped keeps its cause, which quotes nothing.
WITH logs AS (
    UPDATE ftran.file_request_dtl_service SET entity = NULL
     WHERE file_id = %(file_id)s AND record_no = ANY(%(records)s::integer[])
), fixes AS (
    DELETE FROM ftran.row_fix WHERE file_id = %(file_id)s AND record_no = ANY(%(records)s::integer[])
), noted AS (
    INSERT INTO ftran.erased_records
    SELECT %(file_id)s, %(erasure_id)s, range_agg(int4range(number, number, '[]'))
      FROM unnest(%(records)s::integer[]) AS number)
UPDATE ftran.file_request_detail
   SET request = %(request)s, as_written = NULL, looked_up = NULL, error_field = NULL,
       error_message = CASE WHEN status = 'SKIPPED' THEN errors #>> '{0,message}' WHEN status <> 'PROCESSED' THEN %(cause)s END,
       errors = CASE WHEN status <> 'PROCESSED' THEN json_build_array(json_build_object(
           'field', NULL, 'code', CASE WHEN status = 'SKIPPED' THEN errors #>> '{0,code}' ELSE 'MALFORMED' END,
           'message', CASE WHEN status = 'SKIPPED' THEN errors #>> '{0,message}' ELSE %(cause)s END,
           'value', NULL, 'detail', NULL)) END
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s AND record_no + 0 = ANY(%(records)s::integer[])

-- name: groups
-- The lines of the groups whose header names the entity: from that header to the next of its kind.
SELECT name, line, next_line
  FROM (SELECT *, lead(line, 1, 9223372036854775807) OVER (PARTITION BY name ORDER BY line) AS next_line
          FROM ftran.file_request_group WHERE file_id = %(file_id)s) AS g
 WHERE EXISTS (SELECT FROM jsonb_each_text(ftran.request_cells(header))
                WHERE key = ANY(%(fields)s) AND ftran.trimmed(value) ~ %(pattern)s)

-- name: blank_groups
UPDATE ftran.file_request_group SET header = '{}', footer = CASE WHEN footer IS NOT NULL THEN '{}' END
 WHERE file_id = %s AND name = ANY(%s) AND line >= %s AND line < %s

-- name: blocks_of_lines
SELECT block_no FROM ftran.file_request_lines WHERE file_id = %s ORDER BY block_no

-- name: block_of_lines
SELECT block FROM ftran.file_request_lines WHERE file_id = %s AND block_no = %s

-- name: set_lines
UPDATE ftran.file_request_lines SET block = %b WHERE file_id = %s AND block_no = %s

-- name: drop_lines
DELETE FROM ftran.file_request_lines WHERE file_id = %s AND block_no = %s

-- name: drop_missing
DELETE FROM ftran.file_snapshot_missing WHERE file_id = %s AND key && %s::text[]

-- name: snapshots_due
WHERE file_id IN (SELECT file_id FROM ftran.file_snapshot WHERE applied_at IS NULL)

-- name: drop_originals
DELETE FROM ftran.file_request_original WHERE file_id = ANY(%s::bigint[])

-- name: drop_fixes
-- What someone has typed over a failed row, and not yet sent.
DELETE FROM ftran.row_fix WHERE EXISTS (SELECT FROM jsonb_each_text(cells) WHERE ftran.trimmed(value) = ANY(%s))

-- name: drop_exported
DELETE FROM ftran.export_chunk WHERE event_id = ANY(%s::uuid[])

-- name: erased_numbers
SELECT string_agg(number::text, ',')
  FROM ftran.erased_records, unnest(records) AS span, generate_series(lower(span), upper(span) - 1) AS number
 WHERE file_id = %s

-- name: ticket
SELECT ticket FROM ftran.erased_records JOIN ftran.erasure USING (erasure_id)
 WHERE file_id = %s AND records @> %s::integer LIMIT 1

-- name: messages
-- Found by name, so that a table which is added later is not forgotten.
SELECT relname::text, attname::text, format_type(atttypid, NULL) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
 WHERE relnamespace = 'ftran'::regnamespace AND relkind = 'r' AND relname NOT IN ('file_request_detail', 'record_verdict')
   AND relname NOT LIKE '%\_hist' AND NOT attisdropped
   AND (attname ~ '(^|_)(message|particulars)$' OR attname IN ('last_error', 'undo_left') 
        OR (relname, attname) IN (('record_mark', 'reason'), ('row_fix', 'errors')))

-- name: causes
-- Only what a service or the database said can quote another record.
SELECT file_id, record_no, error_message, errors::text FROM ftran.file_request_detail
 WHERE status <> 'PROCESSED' AND errors::text ~ '_REFUSED|PASSING_FAULT'

-- name: set_cause
UPDATE ftran.file_request_detail SET error_message = %s, errors = %s::json
 WHERE file_id = %s AND record_no = %s AND status <> 'PROCESSED'

-- name: previews
SELECT hold_id, file_id, preview::text FROM ftran.file_hold

-- name: events
SELECT event_id, file_id, facts::text FROM ftran.outbox_event WHERE kind <> 'changes'

-- name: in_history
SELECT change_set_id, row_no, place::integer, table_name, name, file_id
  FROM (SELECT * FROM ftran.history_row WHERE strpos(array_to_string(before || after, ' '), %(code)s) > 0 OFFSET 0) AS r
  JOIN ftran.history_change_set USING (change_set_id), unnest(column_names) WITH ORDINALITY AS c (name, place)
 WHERE before[place] ~ %(word)s OR after[place] ~ %(word)s

-- name: blank_words
UPDATE ftran.history_row AS r
   SET before = CASE WHEN before[%(place)s] ~ %(word)s THEN before[:%(place)s - 1]
                     || regexp_replace(before[%(place)s], %(word)s, %(erased)s, 'g') || before[%(place)s + 1:] ELSE before END,
       after = CASE WHEN after[%(place)s] ~ %(word)s THEN after[:%(place)s - 1]
                    || regexp_replace(after[%(place)s], %(word)s, %(erased)s, 'g') || after[%(place)s + 1:] ELSE after END
  FROM unnest(%(sets)s::bigint[], %(rows)s::bigint[]) AS its (change_set_id, row_no)
 WHERE r.change_set_id = ANY(%(sets)s::bigint[]) AND (r.change_set_id, r.row_no) = (its.change_set_id, its.row_no)

-- name: history_columns
SELECT DISTINCT table_name || '.' || unnest(column_names) FROM ftran.history_change_set

-- name: texts
-- From the catalog, so that a table which is added later is not forgotten.
SELECT relname::text, array_agg(attname::text) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
 WHERE relnamespace = 'ftran'::regnamespace AND relkind = 'r' AND relname <> 'history_row' AND NOT attisdropped
   AND atttypid = ANY('{text,text[],json,jsonb}'::regtype[]) AND has_table_privilege(pg_class.oid, 'SELECT')
   AND (relname, attname) NOT IN (('file_request_detail', 'request'), ('file_request_detail', 'as_written'))
 GROUP BY 1
