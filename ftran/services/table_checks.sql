-- name: is_kept
SELECT to_regclass('ftran.written_field') IS NOT NULL

-- name: known
-- Feeds may give a type different fields, so only those at hand are judged.
SELECT table_name, field FROM ftran.written_field
 WHERE request_type = %(request_type)s AND field = ANY(%(fields)s)

-- name: types_unknown
SELECT request_type FROM ftran.file_request WHERE processed > 0 EXCEPT SELECT request_type FROM ftran.written_field

-- name: add
INSERT INTO ftran.written_field VALUES (%(request_type)s, %(table)s, %(field)s) ON CONFLICT DO NOTHING

-- name: forget
DELETE FROM ftran.written_field
 WHERE request_type = %(request_type)s AND table_name = %(table)s AND field = %(field)s
