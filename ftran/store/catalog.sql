-- name: table
-- What ftran must know of a table, as JSON. A domain counts as its base type.
WITH RECURSIVE typed AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier, attnotnull AS not_null, false AS checked
      FROM pg_attribute WHERE attrelid = to_regclass(%(name)s) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, greatest(modifier, typtypmod), not_null OR typnotnull, true
      FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
), family AS (
    SELECT to_regclass(%(name)s)::oid AS oid
    UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = family.oid
)
SELECT json_build_object(
    'oid', c.oid::bigint, 'name', c.oid::regclass::text,
    'sql', format('%%I.%%I', n.nspname, c.relname),
    'version', {version},
    'is_view', relkind IN ('v', 'm'),
    'takes_copy', relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(c.oid),
    'has_triggers', relhasrules OR EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid IN (TABLE family) AND NOT tgisinternal AND tgenabled <> 'D'),
    'has_user_triggers', EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid IN (TABLE family) AND NOT tgisinternal
           AND tgfoid IS DISTINCT FROM to_regproc('ftran.keep_history')),
    'has_dropped_columns', EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attisdropped),
    'may_discard', ARRAY(
        SELECT event FROM (VALUES ('INSERT', 4), ('DELETE', 8), ('UPDATE', 16)) AS events (event, flag)
         WHERE relhasrules OR row_security_active(c.oid)  -- Every view has a rule.
            OR EXISTS (SELECT FROM pg_trigger
                        WHERE tgrelid IN (TABLE family) AND tgenabled <> 'D' AND tgtype & (3 + flag) = 3 + flag
                          AND tgfoid <> 'pg_catalog.suppress_redundant_updates_trigger'::regproc)),
    'derives', relkind = 'p' OR relispartition OR EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''),
    'shows_places', relkind = 'r' AND NOT relhassubclass AND NOT relhasrules
                    AND NOT row_security_active(c.oid) AND has_table_privilege(c.oid, 'SELECT'),
    'reads_whole', has_table_privilege(c.oid, 'SELECT'),
    'rights', ARRAY(
        SELECT name FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE']) AS name
         WHERE has_any_column_privilege(c.oid, name)
        UNION ALL SELECT 'DELETE' WHERE has_table_privilege(c.oid, 'DELETE')),
    'columns', ARRAY(
        SELECT json_build_object(
            'name', attname, 'number', attnum, {scalar},
            'type_sql', format('%%I.%%I', tn.nspname, t.typname),
            'shown_type', format_type(atttypid, atttypmod), 'not_null', not_null,
            'checked', checked, 'has_default', atthasdef OR attidentity <> '' OR own.typdefaultbin IS NOT NULL,
            'generated', attgenerated <> '' OR attidentity = 'a', 'always_identity', attidentity = 'a',
            'built_in', atttypid < 16384, 'collation', nullif(attcollation, 0)::regcollation::text,
            'readable', has_column_privilege(c.oid, attnum, 'SELECT'),
            'updatable', has_column_privilege(c.oid, attnum, 'UPDATE'),
            'is_container', t.typcategory = 'A' OR t.typtype IN ('c', 'r', 'm'),
            'exact_text', NOT EXISTS (
                SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic))
          FROM typed JOIN pg_attribute AS a USING (attnum)
          JOIN pg_type AS own ON own.oid = atttypid
          JOIN pg_type AS t ON t.oid = typed.type JOIN pg_namespace AS tn ON tn.oid = t.typnamespace
         WHERE attrelid = c.oid AND t.typtype <> 'd' ORDER BY attnum),
    'indexes', ARRAY(
        SELECT json_build_object(
            'name', i.relname, 'primary', indisprimary, 'unique', indisunique OR indisexclusion,
            'on_columns', indexprs IS NULL AND indpred IS NULL AND NOT indisexclusion, 'immediate', indimmediate,
            'rank', row_number() OVER (ORDER BY NOT indisprimary, indexrelid),
            'columns', ARRAY(
                SELECT attname FROM unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS k (attnum, place)
                  JOIN pg_attribute USING (attnum) WHERE attrelid = c.oid ORDER BY place))
          FROM pg_index JOIN pg_class AS i ON i.oid = indexrelid
         WHERE indrelid = c.oid AND indisvalid ORDER BY NOT indisprimary, i.relname),
    'constraints', ARRAY(
        SELECT json_build_object(
            'name', conname, 'parent', nullif(confrelid, 0)::regclass::text,
            'condition', CASE WHEN conrelid = c.oid THEN pg_get_expr(conbin, conrelid) END,
            'parent_columns', ARRAY(
                SELECT attname FROM pg_attribute
                 WHERE attrelid = confrelid AND attnum = ANY(confkey) AND conrelid = c.oid AND conparentid = 0
                 ORDER BY array_position(confkey, attnum)),
            'columns', ARRAY(
                SELECT attname FROM pg_attribute
                 WHERE attrelid = c.oid AND attnum = ANY(conkey) ORDER BY array_position(conkey, attnum)))
          FROM pg_constraint WHERE conrelid IN (TABLE family) AND contype IN ('c', 'f')))::text
  FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
 WHERE c.oid = to_regclass(%(name)s) AND relkind IN ('r', 'p', 'v', 'f', 'm')

-- name: unique_expressions
SELECT indexrelid::regclass::text,
       ARRAY(SELECT '(' || pg_get_indexdef(indexrelid, n, true) || ')'
                    || coalesce(' COLLATE ' || nullif(indcollation[n - 1], 0)::regcollation, '')
               FROM generate_series(1, indnkeyatts) AS n),
       coalesce(pg_get_expr(indpred, indrelid), 'true')
  FROM pg_index WHERE indrelid = %s AND indisunique AND indisvalid ORDER BY indexrelid

-- name: foreign_keys
-- One cascades if it changes its rows rather than refusing.
SELECT conrelid::regclass::text, confrelid::regclass::text,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS k (attnum, n)
               JOIN pg_attribute USING (attnum) WHERE attrelid = conrelid ORDER BY n),
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY AS k (attnum, n)
               JOIN pg_attribute USING (attnum) WHERE attrelid = confrelid ORDER BY n),
       confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r')
  FROM pg_constraint
 WHERE contype = 'f' AND conparentid = 0 AND (conrelid = ANY(%(tables)s::oid[]) OR confrelid = ANY(%(tables)s::oid[]))
 ORDER BY oid

-- name: scalar
-- Of the type `t` with its `modifier`.
'type', t.typname, 'modifier', modifier, 'is_enum', t.typtype = 'e',
'money', CASE WHEN t.oid = 'money'::regtype THEN json_build_object(
    'scale', scale(1::money::numeric),
    'decimal_mark', CASE WHEN 1::money::text ~ '1,0' THEN ',' ELSE '.' END) END

-- name: parts
-- The scalar types inside a column's own, each with the way to it.
WITH RECURSIVE inside (type, modifier, path) AS (
    SELECT atttypid, atttypmod, '{{}}'::text[] FROM pg_attribute
     WHERE attrelid = to_regclass(%(name)s) AND attname = %(column)s
    UNION ALL
    SELECT next.* FROM inside JOIN pg_type AS t ON t.oid = type, LATERAL (
        SELECT typbasetype, greatest(modifier, typtypmod), path WHERE typtype = 'd'
        UNION ALL SELECT typelem, modifier, path || 'array'::text WHERE typtype = 'b' AND typcategory = 'A'
        UNION ALL SELECT rngsubtype, -1, path || 'range'::text FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
        UNION ALL SELECT atttypid, atttypmod, path || (row_number() OVER (ORDER BY attnum))::text
                    FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped) AS next)
SELECT json_build_object({scalar}, 'path', path)::text FROM inside JOIN pg_type AS t ON t.oid = type
 WHERE typtype IN ('b', 'e') AND typcategory <> 'A' ORDER BY path

-- name: version
-- Whatever changes a definition writes a new row of the catalog, or removes one. It is cheap enough for each unit.
concat(ARRAY(SELECT xmin FROM pg_class WHERE oid = {table}
             UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = {table}
             UNION ALL SELECT xmin FROM pg_index WHERE indrelid = {table}
             UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = {table}
             UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = {table}
             UNION ALL SELECT xmin FROM pg_inherits WHERE inhparent = {table}))

-- name: can_defer
SELECT EXISTS (
    SELECT FROM pg_trigger JOIN pg_class AS c ON c.oid = tgrelid JOIN pg_namespace AS n ON n.oid = relnamespace
     WHERE tgdeferrable AND nspname <> 'ftran')

-- name: rows_written
SELECT sum(pg_stat_get_xact_tuples_inserted(oid)), sum(pg_stat_get_xact_tuples_updated(oid)),
       sum(pg_stat_get_xact_tuples_deleted(oid))
  FROM unnest(%s::oid[]) AS oid HAVING current_setting('track_counts')::boolean

-- name: read_through
-- A view's rule depends on each column that it reads, or else on the bare table.
WITH RECURSIVE sources (oid, columns) AS (
    SELECT %(table)s::oid, %(columns)s::name[]
    UNION
    SELECT source.* FROM sources, LATERAL (
        SELECT refobjid, ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = refobjid AND attnum = refobjsubid)
          FROM pg_rewrite AS r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
         WHERE ev_class = sources.oid AND ev_type = '1' AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
           AND (SELECT relkind FROM pg_class WHERE pg_class.oid = ev_class) = 'v'
        UNION ALL SELECT inhrelid, sources.columns FROM pg_inherits WHERE inhparent = sources.oid
    ) AS source
)
SELECT oid, oid::regclass::text, columns::text[], pg_get_viewdef(oid) FROM sources
UNION ALL SELECT relid::oid, relid::regclass::text, columns::text[], NULL FROM sources, pg_partition_ancestors(oid)
