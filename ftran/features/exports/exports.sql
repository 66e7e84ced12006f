-- name: state
SELECT last_sequence, scheduled_until, doubt, fault_code, fault_message, fault_hint
  FROM ftran.export_state WHERE export = %s

-- name: add
WITH counted AS (
    INSERT INTO ftran.export_state AS s (export, last_sequence) VALUES (%(export)s, %(sequence)s)
        ON CONFLICT (export) DO UPDATE SET last_sequence = greatest(s.last_sequence, excluded.last_sequence))
INSERT INTO ftran.export_file
       (token, export, sequence, layout, path, file_name, file_id, made_at, actor, encrypted, signed, checksum)
VALUES (%(token)s, %(export)s, %(sequence)s, %(layout)s, %(path)s, %(file_name)s, %(file_id)s, %(made_at)s,
        %(actor)s, %(encrypted)s, %(signed)s, %(checksum)s)
RETURNING set_config('ftran.export_id', export_id::text, true),
          set_config('TimeZone', coalesce(%(timezone)s, current_setting('TimeZone')), true),
          set_config('extra_float_digits', '1', true)

-- name: has_written
-- A statement that may change a table or draw a number takes this lock, whatever function runs it.
SELECT EXISTS (
    SELECT FROM pg_locks AS l JOIN pg_class AS c ON c.oid = l.relation
     WHERE l.pid = pg_backend_pid() AND l.mode NOT IN ('AccessShareLock', 'RowShareLock') AND c.relpersistence <> 't'
       AND c.relnamespace NOT IN ('ftran'::regnamespace, 'pg_catalog'::regnamespace, 'pg_toast'::regnamespace))

-- name: counts_writes
SELECT current_setting('track_counts')::boolean

-- name: rows_written
-- By this session, with a partition's under its table.
SELECT format('%s.%s', root.relnamespace::regnamespace, root.relname),
       sum(n_tup_upd)::bigint, sum(n_tup_del)::bigint, sum(n_tup_ins)::bigint
  FROM pg_stat_xact_user_tables JOIN pg_class AS root ON root.oid = coalesce(pg_partition_root(relid), relid)
 WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 AND schemaname <> 'ftran' AND root.relpersistence <> 't'
 GROUP BY 1

-- name: table_name
SELECT format('%%s.%%s', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = %s

-- name: planned_tables
SELECT schema, name, format('%%s.%%s', root.relnamespace::regnamespace, root.relname), root.relpersistence = 't',
       (SELECT coalesce(json_agg(ARRAY(SELECT attname FROM pg_attribute
                                        WHERE attrelid = indrelid AND attnum = ANY(indkey))), '[]')
          FROM pg_index WHERE indrelid = root.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL)
  FROM unnest(%s::text[], %s::text[]) AS planned (schema, name)
  JOIN pg_class AS own ON own.relname = name AND own.relnamespace = CASE
           WHEN schema = 'pg_temp' THEN pg_my_temp_schema() ELSE quote_ident(schema)::regnamespace END
  JOIN pg_class AS root ON root.oid = coalesce(pg_partition_root(own.oid), own.oid)

-- name: filled
UPDATE ftran.export_file
   SET records = %(records)s, size_bytes = %(size_bytes)s, sha256 = %(sha256)s,
       event_id = (SELECT event_id FROM ftran.outbox_event WHERE key = %(key)s)
 WHERE token = %(token)s
RETURNING event_id

-- name: add_chunk
INSERT INTO ftran.export_chunk VALUES (%s, %s, %b)

-- name: chunk
SELECT chunk FROM ftran.export_chunk WHERE event_id = %s AND chunk_no = %s

-- name: files
SELECT x.export_id, x.token::text, x.export, x.sequence, x.layout, x.path, x.file_name, x.file_id, x.made_at, x.actor,
       x.records, x.size_bytes, x.sha256, x.encrypted, x.signed, x.checksum, x.event_id::text, x.hidden, x.renaming_in,
       x.sent_at, d.delivery_id, d.last_error, f.request_type AS answered_type, f.file_name AS answered_name,
       coalesce(d.state, CASE WHEN x.sent_at IS NULL THEN 'dismissed' ELSE 'sent' END) AS state
  FROM ftran.export_file AS x
  LEFT JOIN ftran.outbox_delivery AS d USING (event_id)
  LEFT JOIN ftran.file_request AS f USING (file_id)

-- name: search
 WHERE (%(export)s::text IS NULL OR x.export = %(export)s)
   AND (%(name)s::text IS NULL OR x.file_name LIKE replace(replace(%(name)s, '\', '\\'), '_', '\_'))
   AND (%(request_type)s::text IS NULL OR %(request_type)s IN (x.layout, f.request_type))
   AND (%(allowed)s::text[] IS NULL OR coalesce(f.request_type, x.layout) = ANY(%(allowed)s))
   AND (%(file_id)s::bigint IS NULL OR x.file_id = %(file_id)s)
   AND (%(since)s::timestamptz IS NULL OR x.made_at >= %(since)s)
   AND (%(before)s::timestamptz IS NULL OR x.made_at < %(before)s)
   AND (%(below)s::bigint IS NULL OR x.export_id < %(below)s)
 ORDER BY x.export_id DESC LIMIT %(limit)s

-- name: by_token
 WHERE x.token = %s

-- name: latest
 WHERE x.export = %s ORDER BY x.sequence DESC LIMIT 1

-- name: undelivered
 WHERE d.channel = %s AND d.state IN ('waiting', 'flagged') ORDER BY d.delivery_id

-- name: note_renaming
UPDATE ftran.export_file SET hidden = %(hidden)s, renaming_in = %(place)s WHERE token = %(token)s

-- name: note_sent
UPDATE ftran.export_file SET renaming_in = NULL, sent_at = now() WHERE token = %s

-- name: newly_dismissed
UPDATE ftran.export_file AS x SET dismissed_at = now() FROM ftran.outbox_delivery AS d
 WHERE d.delivery_id = ANY(%s) AND d.event_id = x.event_id
RETURNING x.token::text, x.export, x.sequence, x.file_name

-- name: note_scheduled
INSERT INTO ftran.export_state AS s (export, scheduled_until) VALUES (%s, %s)
    ON CONFLICT (export) DO UPDATE SET scheduled_until = greatest(s.scheduled_until, excluded.scheduled_until)

-- name: note_fault
INSERT INTO ftran.export_state AS s (export, fault_code, fault_message, fault_hint, fault_since)
VALUES (%(export)s, %(code)s, %(message)s, %(hint)s, clock_timestamp())
    ON CONFLICT (export) DO UPDATE
       SET (fault_code, fault_message, fault_hint) = (excluded.fault_code, excluded.fault_message, excluded.fault_hint),
           fault_since = coalesce(s.fault_since, excluded.fault_since)
RETURNING fault_since

-- name: fault_passed
UPDATE ftran.export_state SET (fault_code, fault_message, fault_hint, fault_since) = (NULL, NULL, NULL, NULL)
 WHERE export = %s AND fault_code IS NOT NULL

-- name: set_next
INSERT INTO ftran.export_state (export, last_sequence) VALUES (%(export)s, %(next)s::bigint - 1)
    ON CONFLICT (export) DO UPDATE SET last_sequence = excluded.last_sequence, doubt = NULL

-- name: note_doubt
INSERT INTO ftran.export_state AS s (export, last_sequence, doubt) VALUES (%(export)s, %(sequence)s, %(doubt)s)
    ON CONFLICT (export) DO UPDATE
       SET last_sequence = greatest(s.last_sequence, excluded.last_sequence), doubt = excluded.doubt

-- name: owe
INSERT INTO ftran.acknowledgement (file_id, export) VALUES (%s, %s) ON CONFLICT DO NOTHING

-- name: owed
SELECT file_id, fault_code, fault_message, fault_hint FROM ftran.acknowledgement
 WHERE export = %(export)s AND is_due AND (%(file_id)s::bigint IS NULL OR file_id = %(file_id)s) ORDER BY file_id

-- name: failed_in_batch
SELECT DISTINCT ON (a.export) a.export, count(*) OVER (PARTITION BY a.export), a.fault_message, a.fault_hint
  FROM ftran.acknowledgement AS a
  JOIN ftran.file_request AS f USING (file_id)
  JOIN ftran.batch_run AS b ON b.batch_id = f.batch_id OR (b.request_type, b.feed) = (f.request_type, f.feed)
 WHERE b.batch_id = %s AND a.export = ANY(%s) AND a.is_due AND a.fault_code IS NOT NULL
 ORDER BY a.export, a.file_id

-- name: settle
INSERT INTO ftran.acknowledgement (file_id, export, is_due)
SELECT file_id, %(export)s, false FROM ftran.file_request WHERE file_id = %(file_id)s
    ON CONFLICT (file_id, export) DO UPDATE SET is_due = false, fault_code = NULL, fault_message = NULL, fault_hint = NULL

-- name: note_fault_of_file
UPDATE ftran.acknowledgement SET (fault_code, fault_message, fault_hint) = (%(code)s, %(message)s, %(hint)s)
 WHERE file_id = %(file_id)s AND export = %(export)s AND is_due

-- name: forget_answer
UPDATE ftran.export_file SET file_id = NULL WHERE export = %(export)s AND file_id = %(file_id)s

-- name: wait_again
UPDATE ftran.outbox_delivery SET state = 'waiting', tries = 0, next_try_at = now()
 WHERE delivery_id = %s AND state IN ('waiting', 'flagged')
