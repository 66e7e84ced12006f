-- name: registered
SELECT name, entities FROM ftran.subscriber

-- name: keep
INSERT INTO ftran.subscriber VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET entities = excluded.entities

-- name: end
DELETE FROM ftran.subscriber WHERE name = %s

-- name: columns
SELECT DISTINCT attname FROM ftran.history_section JOIN pg_attribute ON attrelid = relation
 WHERE entity = ANY(%s) AND attnum > 0 AND NOT attisdropped
