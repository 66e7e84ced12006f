-- name: trackable
-- Whether a table is a user's, has relatives, and can be read by the function that keeps history.
SELECT c.relkind IN ('r', 'p') AND c.relnamespace <> p.pronamespace,
       EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid OR (inhparent = c.oid AND c.relkind = 'r')),
       has_table_privilege(p.proowner, c.oid, 'SELECT') AND has_schema_privilege(p.proowner, c.relnamespace, 'USAGE')
  FROM pg_class AS c, pg_proc AS p
 WHERE c.oid = %s::oid AND p.oid = 'ftran.keep_history'::regproc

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

-- name: new_partitions
-- Unlike pg_partition_tree, it waits for no lock.
WITH RECURSIVE below (relid) AS (
    SELECT inhrelid FROM ftran.history_section JOIN pg_inherits ON inhparent = relation WHERE tracked
     UNION
    SELECT inhrelid FROM below JOIN pg_inherits ON inhparent = relid)
SELECT relid::regclass::text FROM below JOIN pg_class AS c ON c.oid = relid
 WHERE relispartition AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE')
   AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relid AND tgfoid = 'ftran.keep_history'::regproc)

-- name: triggers
-- One without a condition is from an earlier release.
SELECT tgrelid::regclass::text, tgname, tgenabled IN ('A', 'O') AND tgqual IS NOT NULL
  FROM pg_trigger WHERE tgfoid = 'ftran.keep_history'::regproc

-- name: create_trigger
-- ALWAYS: also for a session that has set session_replication_role to skip triggers.
-- The condition always holds. It is worked out before any AFTER trigger runs, and notes that point for keep_history.
CREATE OR REPLACE TRIGGER {name} {event} ON {table} {rows}
    FOR EACH STATEMENT WHEN (pg_catalog.set_config('ftran.nested_before_' || pg_catalog.pg_trigger_depth(),
        coalesce(nullif(pg_catalog.current_setting('ftran.nested_set', true), ''), '0'), true) IS NOT NULL)
    EXECUTE FUNCTION ftran.keep_history();
ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {name}

-- name: registered
SELECT name, entities FROM ftran.subscriber

-- name: keep
INSERT INTO ftran.subscriber VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET entities = excluded.entities

-- name: widen
INSERT INTO ftran.subscriber AS s VALUES (%s, %s) ON CONFLICT (name) DO UPDATE
   SET entities = ARRAY(SELECT DISTINCT unnest(s.entities || excluded.entities)) WHERE NOT s.entities @> excluded.entities

-- name: end
DELETE FROM ftran.subscriber WHERE name = %s

-- name: columns
SELECT DISTINCT attname FROM ftran.history_section JOIN pg_attribute ON attrelid = relation
 WHERE entity = ANY(%s) AND attnum > 0 AND NOT attisdropped
