-- name: written_here
-- After a dump and restore, transaction numbers come round again: hence the time.
SELECT change_set_id FROM ftran.history_change_set
 WHERE transaction_id = pg_current_xact_id_if_assigned() AND changed_at >= now() ORDER BY 1

-- name: change_sets
SELECT change_set_id, changed_at, table_name, action, actor, file_id, row_count, column_names, column_types,
       key_places, section_ids, code_places, undoes_file_id, transaction_id::text,
       CASE WHEN change_set_id > (SELECT last_undated_change_set FROM ftran.journal_owner)
            THEN '-' || to_hex((extract(epoch FROM changed_at) * 1e6)::bigint) ELSE '' END
  FROM ftran.history_change_set WHERE change_set_id = ANY(%(ids)s::bigint[])

-- name: sections
SELECT section_id, entity, section FROM ftran.history_section

-- name: rows
SELECT change_set_id, row_no, record_no, before, after FROM ftran.history_row
 WHERE change_set_id = ANY(%(ids)s::bigint[]) AND (change_set_id > %(change_set_id)s OR row_no > %(row_no)s)
 ORDER BY change_set_id, row_no

-- name: rows_with_code
-- Every row that may be the entity's, and a few of others with the same code. OFFSET keeps each
-- look-up a look-up, whatever the statistics say.
WITH wanted AS NOT MATERIALIZED (
    SELECT change_set_id, bulk FROM ftran.history_change_set
     WHERE section_ids && ARRAY(SELECT section_id FROM ftran.history_section WHERE entity = %(entity)s)
       AND changed_at >= coalesce(%(since)s::timestamptz, '-infinity')
       AND changed_at < coalesce(%(before)s::timestamptz, 'infinity')
), found AS (
    SELECT r.* FROM (SELECT * FROM ftran.history_row WHERE code = left(%(code)s, 100) AND NOT bulk
                      UNION ALL
                     SELECT * FROM ftran.history_row WHERE other_codes @> ARRAY[left(%(code)s, 100)]) AS r,
                    LATERAL (SELECT FROM wanted WHERE change_set_id = r.change_set_id OFFSET 0) AS c
     UNION ALL
    SELECT r.* FROM wanted AS c,
                    LATERAL (SELECT * FROM ftran.history_row
                              WHERE change_set_id = c.change_set_id AND code = left(%(code)s, 100) OFFSET 0) AS r
     WHERE c.bulk
)
SELECT DISTINCT ON (change_set_id, row_no) change_set_id, row_no, record_no, before, after
  FROM found ORDER BY change_set_id, row_no

-- name: migrated
SELECT event_id::text, changed_at, section, actor, file_id, record_no, key_names, key_values, column_names,
       before, after, old_table, coalesce(old_columns, column_names)
  FROM ftran.history_migrated
 WHERE left(code, 100) = left(%(code)s, 100) AND code = %(code)s AND entity = %(entity)s
   AND (SELECT undone_at FROM ftran.file_request WHERE file_id = history_migrated.file_id) IS NULL
   AND changed_at >= coalesce(%(since)s::timestamptz, '-infinity')
   AND changed_at < coalesce(%(before)s::timestamptz, 'infinity')
 ORDER BY changed_at, file_id, record_no, section
