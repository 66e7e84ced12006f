-- name: not_scratch
SELECT name, coalesce(ftran.is_tracked(to_regclass(name)), false) FROM unnest(%s::text[]) AS name
 WHERE NOT starts_with(coalesce(obj_description(to_regclass(name), 'pg_class'), ''), 'ftran: scratch')
 ORDER BY name

-- name: act_as
SELECT set_config('ftran.actor', %s, true)

-- name: sign_history
UPDATE ftran.history_change_set SET undoes_file_id = %s WHERE change_set_id = ANY(%s::bigint[])

-- name: free_corrected
-- Unless another correction stands, which may have applied them.
UPDATE ftran.file_request_detail SET corrected_by = NULL
 WHERE file_id = %(old)s AND status <> 'PROCESSED' AND corrected_by = %(file_id)s
   AND NOT EXISTS (SELECT FROM ftran.file_request
                    WHERE file_id = ANY(%(relatives)s::bigint[]) AND file_id > %(old)s AND total > 0
                      AND undo_conflicts IS DISTINCT FROM 0)

-- name: tables_named
SELECT to_regclass(name)::oid FROM unnest(%s::text[]) AS name

-- name: tables_of_type
SELECT DISTINCT relation::oid FROM ftran.history_change_set JOIN ftran.file_request USING (file_id)
 WHERE request_type = %s

-- name: own_keys
-- The file's records whose key a later one carried. A null stands for the rows that name no record.
SELECT DISTINCT side.record_no, later.file_id
  FROM ftran_undo_keys AS own JOIN ftran_undo_keys AS later ON later.key = own.key AND later.file_id <> own.file_id,
       LATERAL (VALUES (own.record_no), (NULL)) AS side (record_no)
 WHERE own.file_id = {file_id}

-- name: last_snapshot
SELECT file_id FROM ftran.file_snapshot WHERE file_id IN ({file_ids}) AND applied_at IS NOT NULL
 ORDER BY file_id DESC LIMIT 1
