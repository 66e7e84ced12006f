-- name: code_columns
SELECT section, code_column FROM ftran.history_section WHERE entity = %s

-- name: file_names
SELECT file_id, file_name FROM ftran.file_request WHERE file_id = ANY(%s::bigint[])

-- name: sections
-- The tracked tables that this role may read, each with its code's column, all its columns and its key.
SELECT s.section, s.relation::text, code.attname,
       ARRAY(SELECT attname::text FROM pg_attribute
              WHERE attrelid = s.relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
       ARRAY(SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
              WHERE conrelid = s.relation AND contype = 'p' ORDER BY array_position(conkey, attnum))
  FROM ftran.history_section AS s,
       LATERAL (SELECT attname FROM pg_attribute
                 WHERE attrelid = s.relation AND NOT attisdropped AND (attname = s.code_column OR attnum = s.code_number)
                 ORDER BY attname <> s.code_column LIMIT 1) AS code
 WHERE s.entity = %s AND s.tracked AND has_table_privilege(s.relation, 'SELECT')
 ORDER BY s.section_id

-- name: as_history_writes
SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'postgres'; SET LOCAL TimeZone = 'UTC';
SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex'

-- name: cell
-- As keep_history spells it.
CASE WHEN pg_typeof({name})::oid < 16384 THEN {name}::text WHEN num_nulls({name}) = 0 THEN concat({name}) END COLLATE "C"

-- name: present
-- The first test can use an index, and the second is exact.
SELECT ARRAY[{cells}] FROM {table} WHERE {code} = %s AND {code}::text = %s COLLATE "C"
