-- name: create
DROP TABLE IF EXISTS {table} CASCADE;
CREATE TEMP TABLE {table} (
    record_no integer NOT NULL, child_no bigint NOT NULL, "#line" bigint, "#repeats" boolean, {columns});
CREATE INDEX ON {table} (record_no, child_no);
CREATE TEMP VIEW {view} AS {rows}

-- name: with_records
-- OFFSET keeps it a look-up in the index for each record, however few of them a set has.
SELECT s."#position", s.record_no, {columns}, concat(s."#cleared", c."#cleared") AS "#cleared",
       format({place}, c.child_no, c."#line") AS "#place"
  FROM pg_temp.ftran_staged AS s,
       LATERAL (SELECT * FROM {table} WHERE record_no = s.record_no {condition} OFFSET 0) AS c

-- name: index_records
-- For scripts that look for the children of each record in turn.
CREATE INDEX ON pg_temp.ftran_staged (record_no)

-- name: for_scripts
CREATE TEMP VIEW {name} AS
SELECT record_no, c.child_no, {fields} FROM pg_temp.ftran_records JOIN {table} AS c USING (record_no)

-- name: would_hide
-- A temporary view comes first, even in a function that sets a search path of its own.
SELECT format('%%I.%%I', nspname, relname) FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
 WHERE relname = %s AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
   AND (nspname = ANY(current_schemas(true)) OR EXISTS (
        SELECT FROM pg_proc, unnest(proconfig) AS setting
         WHERE starts_with(setting, 'search_path=') AND nspname = ANY(regexp_split_to_array(setting, '[=," ]+'))))

-- name: plain
DROP VIEW pg_temp.{name} CASCADE;
CREATE TEMP TABLE {name} AS SELECT {columns} FROM {table} WITH NO DATA

-- name: in_parts
-- A record that is a set by itself has its children cut where one is for the same row as an earlier one,
-- and where the search for the child that the database refuses has come to. With none, the statements
-- run all the same, so that a mistake in them shows.
FOR ftran_first_child, ftran_last_child, ftran_child_line IN
    SELECT coalesce(child_no, 1), coalesce(lead(child_no) OVER (ORDER BY child_no) - 1, most, 2147483647), "#line"
      FROM (SELECT) AS once LEFT JOIN (
               SELECT *, max(child_no) OVER () AS most FROM {table}
                WHERE ftran_first = ftran_last
                  AND record_no = (SELECT record_no FROM pg_temp.ftran_staged WHERE "#position" = ftran_first)
           ) AS c ON child_no = 1 OR "#repeats" OR child_no = ANY(ftran_child_cuts)
     ORDER BY 1
LOOP
{statements}
END LOOP;
ftran_first_child := 1; ftran_last_child := 2147483647; ftran_child_line := NULL;

-- name: start_children
ftran_first_child := 1; ftran_last_child := 2147483647; ftran_child_line := NULL;
IF ftran_cuts_are_of IS DISTINCT FROM ftran_first THEN
    ftran_child_cuts := NULL;
END IF;

-- name: narrow_children
ELSIF ftran_child_line IS NOT NULL AND ftran_first_child < ftran_last_child THEN
    ftran_cuts_are_of := ftran_first;
    ftran_child_cuts := ftran_child_cuts || ARRAY(SELECT generate_series(
        ftran_first_child, ftran_last_child, (ftran_last_child - ftran_first_child) / 16 + 1));
    ftran_size := 1;

-- name: name_child
ftran_failure.message := CASE WHEN ftran_child_line IS NOT NULL
                              THEN format({place}, ftran_first_child, ftran_child_line) END;
