-- name: table
-- A configured table, and the column that holds the code.
SELECT c.oid, c.oid::regclass::text, c.relkind,
       EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid OR (inhparent = c.oid AND c.relkind = 'r')),
       has_table_privilege(p.proowner, c.oid, 'SELECT') AND has_schema_privilege(p.proowner, c.relnamespace, 'USAGE'),
       c.relnamespace = p.pronamespace, a.attname, a.attnum
  FROM pg_class AS c
  JOIN pg_proc AS p ON p.oid = 'ftran.keep_history'::regproc
  LEFT JOIN LATERAL (
      SELECT attname, attnum FROM pg_attribute
       WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname IN (%(code)s::text, lower(%(code)s))
       ORDER BY attname = %(code)s::text DESC LIMIT 1) AS a ON true
 WHERE c.oid = to_regclass(%(table)s)

-- name: sections
SELECT entity, section, relation::oid, code_column, code_number FROM ftran.history_section WHERE tracked

-- name: keep_section
INSERT INTO ftran.history_section (entity, section, relation, code_column, code_number)
VALUES (%s, %s, %s::oid, %s, %s)
ON CONFLICT (entity, section) DO UPDATE
SET (relation, code_column, code_number, tracked) =
    (excluded.relation, excluded.code_column, excluded.code_number, true)

-- name: end_section
UPDATE ftran.history_section SET tracked = false WHERE entity = %s AND section = %s

-- name: with_partitions
-- A write that names a partition fires only that partition's statement triggers.
SELECT wanted::regclass::text FROM unnest(%(tables)s::oid[]) AS wanted
 UNION
SELECT relid::text FROM unnest(%(tables)s::oid[]) AS wanted, pg_partition_tree(wanted)

-- name: triggers
SELECT tgrelid::regclass::text, tgname, tgenabled IN ('A', 'O')
  FROM pg_trigger WHERE tgfoid = 'ftran.keep_history'::regproc

-- name: create_trigger
-- ALWAYS: also for a session that has set session_replication_role to skip triggers.
CREATE OR REPLACE TRIGGER {name} {event} ON {table} {rows}
    FOR EACH STATEMENT EXECUTE FUNCTION ftran.keep_history();
ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {name}
