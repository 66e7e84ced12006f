-- name: notice
-- A trigger that writes the row elsewhere, as for a partition or a soft delete, has dropped nothing.
-- That is costly to see, so it is looked at only once the service has fallen short. A set passes if as
-- many rows went to the table's family, or to those that `writes` names. Otherwise each record is judged alone.
DECLARE
    ftran_due bigint := {due};
    ftran_written bigint := {written};
    ftran_named regclass[] := {named};
    ftran_anywhere boolean := false;
    ftran_writes bigint;
    ftran_before text[];
BEGIN
    IF {number} = ANY(ftran_doubted) THEN
        IF ftran_first = ftran_last AND ftran_named IS NULL THEN
            ftran_anywhere := ({family} {has_one_cause});
        END IF;
        ftran_writes := ({family} {writes});
    END IF;
    {statements}
    ftran_written := {written} - ftran_written;
    IF ftran_written < ftran_due THEN
        IF ftran_writes IS NULL THEN
            -- What statement triggers write for no row at all stands for no record. It is rolled back.
            ftran_before := ARRAY(SELECT oid || ' ' || {rows} FROM pg_class WHERE relkind = 'r');
            {without_rows}
            ftran_audits := ftran_audits || ARRAY(
                SELECT oid FROM pg_class WHERE relkind = 'r'
                   AND oid || ' ' || {rows} NOT IN (SELECT unnest(ftran_before)));
            ftran_doubted := ftran_doubted || {number};
            ftran_found := '{{}}';
            RAISE SQLSTATE 'FT001';
        END IF;
        ftran_writes := ({family} {writes}) - ftran_writes;
        IF ftran_written > 0 OR ftran_writes < ftran_due OR ftran_writes > ftran_due AND ftran_first < ftran_last THEN
            {refuse}
        END IF;
    END IF;
END;

-- name: family
-- The table, its partitions and children, and for a view the tables under it.
WITH RECURSIVE family (member) AS (
    SELECT {table}::regclass::oid
    UNION
    SELECT next FROM family, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = member
        UNION ALL
        SELECT refobjid FROM pg_rewrite JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
         WHERE ev_class = member AND ev_type = '1' AND refclassid = 'pg_class'::regclass) AS below (next))

-- name: has_one_cause
-- Where just one trigger, or just the INSTEAD rules, can act on a row that is then dropped, all that is
-- written comes from what dropped it. With two, one may be an audit, and nothing tells their writes apart.
SELECT bool_and(causes <= 1) FROM (
    SELECT (SELECT count(DISTINCT tgfoid) FROM pg_trigger
             WHERE tgrelid IN (TABLE family) AND tgenabled <> 'D' AND tgtype & (1 + flag) = 1 + flag
               AND tgtype & 66 <> 0 AND tgfoid <> 'pg_catalog.suppress_redundant_updates_trigger'::regproc)
         + (SELECT count(DISTINCT is_instead) FROM pg_rewrite WHERE ev_class IN (TABLE family) AND ev_type::text = rule)
         + (SELECT count(*) FROM family WHERE row_security_active(member))
      FROM (VALUES {events}) AS events (flag, rule)) AS counted (causes)

-- name: writes
SELECT coalesce(sum({rows}), 0) FROM (
    TABLE family
    UNION SELECT unnest(ftran_named)::oid
    UNION SELECT relid FROM unnest(ftran_named) AS named, pg_partition_tree(named)
    UNION SELECT oid FROM pg_class
           WHERE ftran_anywhere AND relkind = 'r' AND relpersistence <> 't'
             AND relnamespace::regnamespace::text <> 'ftran') AS tables (oid)
 WHERE oid <> ALL(ftran_audits)

-- name: rows
pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)
