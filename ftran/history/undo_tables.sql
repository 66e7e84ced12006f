-- name: changed
-- The tables that a file changed. One that was dropped since has no kind.
SELECT s.relation::oid, CASE WHEN c.oid IS NULL THEN max(table_name) ELSE s.relation::text END,
       c.oid IS NOT NULL AND ftran.is_tracked(c.oid), count(DISTINCT column_names), max(column_names),
       array_agg(change_set_id ORDER BY change_set_id),
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attisdropped),
       EXISTS (SELECT FROM pg_trigger
                WHERE (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))
                  AND NOT tgisinternal AND tgfoid <> 'ftran.keep_history'::regproc)
  FROM ftran.history_change_set AS s LEFT JOIN pg_class AS c ON c.oid = s.relation
 WHERE file_id = %s GROUP BY s.relation, c.oid ORDER BY 2

-- name: columns
-- Without a type's length, since a cast to that would cut a value where an assignment refuses it.
SELECT attname, format_type(atttypid, -1), atttypid < 16384, attgenerated <> '', attidentity = 'a',
       nullif(attcollation, 0)::regcollation::text
  FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum

-- name: keys
-- The sets of columns that tell any two rows apart, the primary key first.
SELECT array_agg(attname::text ORDER BY attnum)
  FROM pg_index LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY((indkey::smallint[])[:indnkeyatts - 1])
 WHERE indrelid = %s AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
 GROUP BY indexrelid, indisprimary HAVING bool_and(attnotnull) ORDER BY indisprimary DESC, indexrelid

-- name: unique_indexes
SELECT indexrelid::regclass::text,
       ARRAY(SELECT '(' || pg_get_indexdef(indexrelid, n, true) || ')'
                    || coalesce(' COLLATE ' || nullif(indcollation[n - 1], 0)::regcollation, '')
               FROM generate_series(1, indnkeyatts) AS n),
       coalesce(pg_get_expr(indpred, indrelid), 'true')
  FROM pg_index WHERE indrelid = %s AND indisunique AND indisvalid ORDER BY indexrelid

-- name: foreign_keys
-- Those from or to any of the tables, and whether each changes its rows rather than refusing.
SELECT conrelid::regclass::text, confrelid::regclass::text,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS k (attnum, n)
               JOIN pg_attribute USING (attnum) WHERE attrelid = conrelid ORDER BY n),
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY AS k (attnum, n)
               JOIN pg_attribute USING (attnum) WHERE attrelid = confrelid ORDER BY n),
       confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r')
  FROM pg_constraint
 WHERE contype = 'f' AND conparentid = 0 AND (conrelid = ANY(%(tables)s::oid[]) OR confrelid = ANY(%(tables)s::oid[]))
 ORDER BY oid
