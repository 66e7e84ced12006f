-- name: origins
-- The types that took a file while they named `sensitive`, and those that took an encrypted one.
SELECT ARRAY(SELECT DISTINCT request_type FROM ftran.request_type_version WHERE strpos(toml, 'sensitive') > 0),
       ARRAY(SELECT request_type FROM (SELECT DISTINCT request_type FROM ftran.request_type_version) AS t,
                    LATERAL (SELECT FROM ftran.file_request
                              WHERE request_type = t.request_type AND encrypted AND layout IS NOT NULL LIMIT 1) AS f)

-- name: hashes
SELECT request_type, array_agg(hash) FROM ftran.request_type_version GROUP BY 1

-- name: versions
SELECT hash, request_type, toml, files FROM ftran.request_type_version WHERE hash = ANY(%s)

-- name: written
SELECT request_type, nspname::text, relname::text, column_names
  FROM ftran.written_table JOIN pg_class AS c ON c.oid = relation JOIN pg_namespace AS n ON n.oid = relnamespace

-- name: sections
SELECT entity, section, nspname::text, relname::text, lower(coalesce(a.attname, code_column))
  FROM ftran.history_section JOIN pg_class AS c ON c.oid = relation JOIN pg_namespace AS n ON n.oid = relnamespace
  LEFT JOIN pg_attribute AS a ON attrelid = c.oid AND attnum = code_number AND NOT attisdropped
   AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = code_column)

-- name: tables
-- Every table or view with one of these names. A partition counts as its root.
SELECT n.nspname::text, named.relname::text, pg_table_is_visible(named.oid), json_build_object(
    'name', json_build_array(rn.nspname, root.relname),
    'columns', column_names,
    'places', column_names,
    'generated', ARRAY(
        SELECT json_build_array(lower(attname), pg_get_expr(adbin, adrelid))
          FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
         WHERE attrelid = root.oid AND attgenerated <> ''),
    'triggers', ARRAY(
        SELECT DISTINCT jsonb_build_array(
                   lanname, prosrc, encode(tgargs, 'escape'), array_remove(ARRAY[tgoldtable, tgnewtable], NULL))
          FROM pg_trigger JOIN pg_proc AS p ON p.oid = tgfoid JOIN pg_language AS l ON l.oid = prolang
         WHERE tgrelid = ANY(family) AND NOT tgisinternal AND p.pronamespace IS DISTINCT FROM to_regnamespace('ftran')
         UNION ALL
        SELECT jsonb_build_array('sql', pg_get_ruledef(oid), '', '[]'::jsonb)
          FROM pg_rewrite WHERE ev_class = root.oid AND ev_type <> '1'),
    'viewed', ARRAY(
        SELECT json_build_array(json_build_array(bn.nspname, base.relname), coalesce(lower(attname), '*'))
          FROM pg_rewrite AS r
          JOIN pg_depend AS d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
                             AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> root.oid
          JOIN pg_class AS base ON base.oid = d.refobjid JOIN pg_namespace AS bn ON bn.oid = base.relnamespace
          LEFT JOIN pg_attribute ON attrelid = base.oid AND attnum = d.refobjsubid
         WHERE r.ev_class = root.oid AND r.ev_type = '1'),
    'children', ARRAY(
        SELECT json_build_array(json_build_array(cn.nspname, child.relname), lower(theirs.attname),
                                lower(ours.attname), confupdtype NOT IN ('a', 'r') OR confdeltype NOT IN ('a', 'r'))
          FROM pg_constraint AS k, unnest(conkey, confkey) AS pair (their_number, our_number),
               pg_attribute AS theirs, pg_attribute AS ours, pg_class AS child, pg_namespace AS cn
         WHERE confrelid = root.oid AND contype = 'f' AND conparentid = 0
           AND child.oid = conrelid AND cn.oid = child.relnamespace
           AND (theirs.attrelid, theirs.attnum) = (conrelid, their_number)
           AND (ours.attrelid, ours.attnum) = (confrelid, our_number)))::text
  FROM pg_class AS named
  JOIN pg_namespace AS n ON n.oid = named.relnamespace
  JOIN pg_class AS root ON root.oid = coalesce(pg_partition_root(named.oid), named.oid)
  JOIN pg_namespace AS rn ON rn.oid = root.relnamespace,
       LATERAL (SELECT root.oid || CASE WHEN root.relkind = 'p'
                                        THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(root.oid)) END) AS f (family),
       LATERAL (SELECT ARRAY(SELECT lower(attname) FROM pg_attribute
                              WHERE attrelid = root.oid AND attnum > 0 AND NOT attisdropped
                              ORDER BY attnum)) AS c (column_names)
 WHERE named.relname = ANY(%s::name[]) AND named.relkind IN ('r', 'p', 'v', 'm', 'f') AND named.relpersistence <> 't'
   AND n.nspname NOT IN ('ftran', 'pg_catalog', 'information_schema')

-- name: functions
SELECT proname::text, coalesce(proargnames, '{}'), lanname::text,
       CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END
  FROM pg_proc AS p JOIN pg_language AS l ON l.oid = prolang JOIN pg_namespace AS n ON n.oid = pronamespace
 WHERE proname = ANY(%s::name[]) AND lanname NOT IN ('c', 'internal')
   AND nspname NOT IN ('ftran', 'pg_catalog', 'information_schema')

-- name: values
SELECT DISTINCT value FROM (SELECT * FROM {table} LIMIT %s) AS ftran_row, jsonb_each_text(to_jsonb(ftran_row))
 WHERE value IS NOT NULL
