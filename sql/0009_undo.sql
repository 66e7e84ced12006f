-- What an undo must know of the tables that a file wrote. See docs/undo.md.

CREATE FUNCTION ftran.is_tracked(relation oid) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT count(*) = 4 FROM pg_catalog.pg_trigger
         WHERE tgrelid = relation AND starts_with(tgname, 'ftran_history_') AND tgenabled IN ('A', 'O'));

-- Adds to `known` the tables without history that the open transaction has written, by whatever means.
-- A lock shows a write that was not rolled back, and the counters show that it reached a row.
CREATE FUNCTION ftran.with_untracked_writes(known text[]) RETURNS text[] LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN known || ARRAY(
        WITH held AS (
            SELECT relation, mode FROM pg_locks
             WHERE pid = pg_backend_pid() AND relation >= 16384
               AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock'))
        SELECT DISTINCT root::text
          FROM held,
               LATERAL (SELECT oid, relkind, relnamespace, relpersistence FROM pg_class
                         WHERE oid = held.relation OFFSET 0) AS c,
               coalesce(pg_partition_root(c.oid), c.oid::regclass) AS root
         WHERE c.relkind IN ('r', 'f') AND c.relpersistence <> 't' AND c.relnamespace <> 'ftran'::regnamespace
           AND root::text <> ALL(known)
           AND (mode = 'AccessExclusiveLock' OR c.relkind = 'f' OR NOT current_setting('track_counts')::boolean
                OR pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid)
                   + pg_stat_get_xact_tuples_deleted(c.oid) > 0)
           AND NOT ftran.is_tracked(c.oid)
           AND NOT (root IN (SELECT relation FROM held) AND ftran.is_tracked(root)));
END $$;
