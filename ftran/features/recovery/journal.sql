-- name: describe
-- One statement, so one snapshot. Only a file that is half applied needs its PROCESSED rows read.
-- Likewise, the untried records of one that is only uploaded are all that the others leave.
WITH only_uploaded AS (
    SELECT FROM ftran.file_request
     WHERE file_id = %(file_id)s AND processed = 0 AND pending > 0 AND layout IS NOT NULL
       AND NOT EXISTS (SELECT FROM ftran.work_unit WHERE file_id = %(file_id)s)
), listed AS (
    SELECT status, retry_count, ignored_by, corrected_by, corrected_by_record - record_no AS shift, replaced_status,
           error_field, code, CASE WHEN min(message) = max(message) THEN min(message) END AS message,
           range_agg(int4range(record_no, record_no, '[]')) AS records
      FROM (SELECT record_no, status, retry_count, ignored_by, corrected_by, corrected_by_record, replaced_status,
                   error_field, errors #>> '{0,code}' AS code, (errors #>> '{0,message}') COLLATE "C" AS message
              FROM ftran.file_request_detail WHERE file_id = %(file_id)s AND status <> 'PROCESSED'
               AND NOT (status = 'PENDING' AND retry_count = 0 AND EXISTS (SELECT FROM only_uploaded) AND num_nonnulls(
                            ignored_by, corrected_by, corrected_by_record, replaced_status, error_field, errors) = 0)
            OFFSET 0) AS parsed_once
     GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
), unlisted AS MATERIALIZED (
    SELECT int4multirange(int4range(1, total::integer + 1))
           - coalesce((SELECT range_agg(one) FROM listed, unnest(records) AS one), '{}') AS records
      FROM ftran.file_request WHERE file_id = %(file_id)s
), others AS (
    SELECT * FROM listed UNION ALL
    SELECT 'PENDING', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, records FROM unlisted, only_uploaded
     WHERE NOT isempty(records)
), rest AS (
    SELECT CASE WHEN EXISTS (SELECT FROM only_uploaded) THEN '{}' ELSE records END AS records FROM unlisted
)
SELECT json_build_object(
    'file', (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(f)) WHERE key = ANY(%(columns)s)),
    'members', (SELECT coalesce(jsonb_agg((SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(m))
                                            WHERE key = ANY(%(columns)s)) ORDER BY file_id), '[]')
                  FROM ftran.file_request AS m WHERE member_of = %(file_id)s),
    'was_read', f.layout IS NOT NULL,
    'applied', applied.records,
    'in_units', rest.records - applied.records,
    'others', (SELECT coalesce(json_agg(others ORDER BY lower(records)), '[]') FROM others),
    'snapshot', (SELECT CASE WHEN applied_at IS NULL THEN 'due' ELSE 'ended' END
                   FROM ftran.file_snapshot WHERE file_id = %(file_id)s),
    'ties', (SELECT coalesce(json_agg(ties), '[]') FROM (
        SELECT root_file_id, root_record_no - record_no AS shift, equals_file_id,
               range_agg(int4range(record_no, record_no, '[]')) AS records
          FROM ftran.record_tie WHERE file_id = %(file_id)s GROUP BY 1, 2, 3) AS ties),
    'retries', (SELECT coalesce(json_agg(retried), '[]') FROM (
        SELECT forced, post_key, range_agg(int4range(record_no, record_no, '[]')) AS records
          FROM ftran.record_retry WHERE file_id = %(file_id)s GROUP BY 1, 2) AS retried),
    -- A preview's examples quote the records.
    'holds', (SELECT coalesce(jsonb_agg(jsonb_set(to_jsonb(h), '{preview,tables}', (
                         SELECT coalesce(jsonb_agg(one - 'examples'), '[]')
                           FROM jsonb_array_elements(preview -> 'tables') AS one)) ORDER BY hold_id), '[]')
                FROM ftran.file_hold AS h WHERE file_id = %(file_id)s),
    'marks', (SELECT json_agg(m) FROM ftran.record_mark AS m WHERE file_id = %(file_id)s),
    'ingest_keys', (SELECT coalesce(json_agg(k), '[]') FROM ftran.ingest_key AS k
                     WHERE %(with_keys)s AND file_id = %(file_id)s))::text
  FROM ftran.file_request AS f, rest,
       LATERAL (SELECT CASE
           WHEN f.processed = 0 THEN '{}'
           WHEN NOT EXISTS (SELECT FROM ftran.work_unit WHERE file_id = %(file_id)s) THEN rest.records
           ELSE (SELECT range_agg(int4range(record_no, record_no, '[]')) FROM ftran.file_request_detail
                  WHERE file_id = %(file_id)s AND status = 'PROCESSED') END OFFSET 0) AS applied (records)
 WHERE f.file_id = %(file_id)s

-- name: found_nothing
SELECT name, range_agg(int4range(record_no, record_no, '[]'))::text
  FROM ftran.file_request_detail, unnest(%(names)s::text[]) AS name
 WHERE file_id = %(file_id)s AND status = 'PROCESSED' AND strpos(looked_up, 'null') > 0
   AND looked_up::json ->> name IS NULL
 GROUP BY name

-- name: owner
SELECT owner_id, key, installation IS DISTINCT FROM present AS is_restored,
       server_start IS DISTINCT FROM pg_postmaster_start_time() AS is_restarted,
       EXISTS (SELECT FROM ftran.journal) AS has_journals, current_database()::text AS database,
       split_part(present, ' ', 1) || '/' || split_part(present, ' ', 2) AS database_id,
       (SELECT key_id FROM ftran.erasure_key) AS erasure_key_id
  FROM ftran.journal_owner, ftran.installation() AS present

-- name: adopt
UPDATE ftran.journal_owner SET owner_id = %s, key = decode(%s, 'hex'), installation = NULL
 WHERE NOT EXISTS (SELECT FROM ftran.journal)

-- name: note_current
UPDATE ftran.journal_owner SET installation = ftran.installation(), server_start = pg_postmaster_start_time()

-- name: note_behind
UPDATE ftran.journal_owner SET installation = NULL

-- name: due
SELECT file_id, request_type, feed_name, start_tick IS NOT NULL FROM ftran.file_request
 WHERE manifest_is_due AND (start_tick IS NOT NULL OR NOT %(only_started)s) ORDER BY last_applied_tick NULLS FIRST, file_id

-- name: take_due
-- Its lock keeps the records still. Whoever has that lock is at work on the file, and will see to its manifest.
WITH due AS (SELECT file_id, original_is_due FROM ftran.file_request WHERE file_id = %s AND manifest_is_due
                FOR NO KEY UPDATE SKIP LOCKED)
UPDATE ftran.file_request AS f SET manifest_is_due = false, original_is_due = false
  FROM due WHERE f.file_id = due.file_id
RETURNING due.original_is_due

-- name: next_place
-- With those of the versions that no earlier entry of the journal has.
WITH new AS (
    UPDATE ftran.request_type_version SET in_journals = in_journals || %(journal)s::text
     WHERE hash = ANY(string_to_array(%(versions)s, ' ')) AND %(journal)s <> ALL(in_journals)
    RETURNING request_type, toml, files)
SELECT nextval('ftran.file_tick'), (SELECT json_agg(json_build_array(request_type, toml, files)) FROM new)

-- name: enqueue
WITH known AS (
    INSERT INTO ftran.journal (name, archive)
    SELECT %(journal)s, %(archive)s WHERE NOT EXISTS (SELECT FROM ftran.journal WHERE name = %(journal)s)
        ON CONFLICT DO NOTHING)
INSERT INTO ftran.journal_queue VALUES (%(place)s, %(journal)s, %(token)s, %(file_id)s, %(entry)b)

-- name: waiting_journals
SELECT name, archive, rest_until > now() FROM ftran.journal AS j
 WHERE EXISTS (SELECT FROM ftran.journal_queue WHERE journal = j.name)

-- name: first_queued
SELECT last_no + 1, entry, EXISTS (SELECT FROM ftran.journal_queue WHERE journal = name AND place > q.place),
       (SELECT closed_at IS NOT NULL FROM ftran.file_request WHERE file_id = q.file_id)
  FROM ftran.journal JOIN ftran.journal_queue AS q ON journal = name WHERE name = %s ORDER BY place LIMIT 1

-- name: pass
-- Should this commit be lost, the entry is still queued, and is found in the archive by its token.
WITH written AS (DELETE FROM ftran.journal_queue WHERE journal = %(journal)s AND token = %(token)s)
INSERT INTO ftran.journal (name, archive, last_no) VALUES (%(journal)s, %(archive)s, %(number)s)
    ON CONFLICT (name) DO UPDATE
       SET last_no = greatest(journal.last_no, excluded.last_no), archive = excluded.archive, rest_until = DEFAULT
RETURNING set_config('synchronous_commit', 'off', true)

-- name: forget_original
DELETE FROM ftran.file_request_original
 WHERE file_id = %(file_id)s AND NOT (SELECT uploaded FROM ftran.file_request WHERE file_id = %(file_id)s)

-- name: rest
INSERT INTO ftran.journal (name, archive, rest_until)
VALUES (%(journal)s, %(archive)s, now() + make_interval(secs => %(seconds)s))
    ON CONFLICT (name) DO UPDATE SET rest_until = excluded.rest_until

-- name: archives
SELECT archive, bool_or(rest_until > now()) FROM ftran.journal GROUP BY archive

-- name: lost
SELECT name, archive FROM ftran.journal WHERE last_no > 0 AND archive = ANY(%s) AND name <> ALL(%s) ORDER BY name

-- name: last_no
SELECT coalesce(max(last_no), 0) FROM ftran.journal WHERE name = %s

-- name: is_queued
SELECT FROM ftran.journal_queue WHERE journal = %s AND token = %s

-- name: erasure_key
SELECT key_id FROM ftran.erasure_key

-- name: drop_sealed
WITH runs AS (DELETE FROM ftran.hash_run WHERE position('{mark}' IN bounds) = 1 RETURNING run_id)
DELETE FROM ftran.hash_page WHERE run_id IN (SELECT run_id FROM runs);
DELETE FROM ftran.record_digests WHERE file_id IN (SELECT file_id FROM ftran.file_request WHERE sealed_at IS NOT NULL);
DELETE FROM ftran.record_ids WHERE file_id IN (SELECT file_id FROM ftran.file_request WHERE sealed_at IS NOT NULL);
DELETE FROM ftran.erased_digest;
DELETE FROM ftran.ingest_key WHERE is_sealed;
UPDATE ftran.record_retry SET post_key = NULL WHERE starts_with(post_key, '{mark}');
UPDATE ftran.file_request SET sampled = NULL, sample_no = NULL, ids_indexed_by = '' WHERE purged_at IS NULL;
UPDATE ftran.file_request SET compared_by = NULL, ids_by = NULL WHERE sealed_at IS NOT NULL AND purged_at IS NULL;
UPDATE ftran.file_request SET sha256 = NULL, records_sha256 = NULL, origin_stamp = NULL, sealed_at = NULL
 WHERE sealed_at IS NOT NULL;
DELETE FROM ftran.erasure_key
