-- name: small_runs
SELECT run_id, size FROM ftran.hash_run WHERE scope = %(scope)s AND size < %(large)s ORDER BY size

-- name: take_run
WITH run AS (DELETE FROM ftran.hash_run WHERE run_id = %s RETURNING run_id)
DELETE FROM ftran.hash_page WHERE run_id = (SELECT run_id FROM run) RETURNING lows, rest

-- name: add_run
INSERT INTO ftran.hash_run (scope, size, bounds) VALUES (%s, %s, %b) RETURNING run_id

-- name: add_pages
COPY ftran.hash_page (run_id, page_no, lows, rest) FROM STDIN (FORMAT binary)

-- name: runs
SELECT run_id, bounds FROM ftran.hash_run WHERE scope = %(scope)s AND coalesce(added_at >= %(since)s, true)

-- name: pages
-- A look-up for each, in the order given.
SELECT {columns} FROM unnest(%s::bigint[], %s::integer[]) WITH ORDINALITY AS wanted (run, page, place),
       LATERAL (SELECT * FROM ftran.hash_page WHERE run_id = run AND page_no = page LIMIT 1) AS found
 ORDER BY place
