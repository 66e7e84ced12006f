-- name: not_scratch
SELECT name, coalesce(ftran.is_tracked(to_regclass(name)), false) FROM unnest(%s::text[]) AS name
 WHERE NOT starts_with(coalesce(obj_description(to_regclass(name), 'pg_class'), ''), 'ftran: scratch')
 ORDER BY name

-- name: act_as
SELECT set_config('ftran.actor', %s, true)

-- name: sign_history
UPDATE ftran.history_change_set SET undoes_file_id = %s WHERE change_set_id = ANY(%s::bigint[]) AND undoes_file_id IS NULL

-- name: note_conflicted
INSERT INTO ftran.record_undo
WITH writes AS ({writes})
SELECT %s, record_no,
       record_no = 0 OR bool_or(is_put_back) OR EXISTS (SELECT FROM writes WHERE record_no = 0 AND is_put_back)
  FROM writes GROUP BY record_no HAVING bool_or(is_left)

-- name: conflicts_left
SELECT undo_left FROM ftran.file_request WHERE file_id = %s

-- name: records_left
SELECT CASE WHEN min(record_no) IS DISTINCT FROM 0 THEN count(*) END FROM ftran.record_undo WHERE file_id = %s

-- name: hardly_wait
SET LOCAL lock_timeout = 20
