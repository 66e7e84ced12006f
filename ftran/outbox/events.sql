-- name: add
-- A key that is taken adds nothing. One statement, so that no event is ever without its deliveries.
WITH event AS (
    INSERT INTO ftran.outbox_event (key, kind, subject, facts, file_id)
    VALUES (%(key)s, %(kind)s, %(subject)s, %(facts)s, %(file_id)s)
    ON CONFLICT (key) DO NOTHING
    RETURNING event_id
)
INSERT INTO ftran.outbox_delivery (event_id, channel, recipient, ordered)
SELECT event_id, route.*
  FROM event, unnest(%(channels)s::text[], %(recipients)s::text[], %(ordered)s::boolean[]) AS route
