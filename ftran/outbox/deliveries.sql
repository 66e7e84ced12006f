-- name: columns
d.delivery_id, d.channel, d.recipient, d.state, d.tries, d.next_try_at, d.last_error, d.sent_at,
d.progress, e.event_id::text, e.kind, e.subject, e.facts, e.file_id, e.created_at

-- name: is_due
-- One that has begun keeps its place, even if another with a lower id commits late.
d.state = 'waiting' AND d.next_try_at <= now()
AND (NOT d.ordered OR d.delivery_id = (
    SELECT delivery_id FROM ftran.outbox_delivery
     WHERE channel = d.channel AND recipient = d.recipient AND state IN ('waiting', 'flagged')
     ORDER BY begun DESC, delivery_id LIMIT 1))

-- name: due_channels
SELECT DISTINCT channel FROM ftran.outbox_delivery AS d WHERE {is_due}

-- name: begin_try
-- The try is counted and the next one set before it is made, so that one which hangs or kills counts too.
-- `waits` has the seconds that follow each of the first tries.
UPDATE ftran.outbox_delivery AS d
   SET tries = tries + 1, begun = true, last_error = %(not_ended)s,
       next_try_at = now() + interval '1 second' * coalesce((%(waits)s::float8[])[tries + 1], %(longest_wait)s)
  FROM ftran.outbox_event AS e
 WHERE e.event_id = d.event_id AND d.state = 'waiting' AND d.delivery_id = (
        SELECT delivery_id FROM ftran.outbox_delivery AS d
         WHERE channel = %(channel)s AND (delivery_id > %(after)s OR ordered) AND {is_due}
         ORDER BY delivery_id LIMIT 1)
RETURNING {columns}

-- name: sent
UPDATE ftran.outbox_delivery SET state = 'sent', sent_at = now(), last_error = NULL
 WHERE delivery_id = %(delivery_id)s AND state = 'waiting'

-- name: progressed
-- The next post is on its first try.
UPDATE ftran.outbox_delivery
   SET progress = %(progress)s, tries = 1, next_try_at = now() + interval '1 second' * %(first_wait)s::float8
 WHERE delivery_id = %(delivery_id)s AND state = 'waiting'

-- name: paused
UPDATE ftran.outbox_delivery SET tries = 0, next_try_at = now(), last_error = NULL
 WHERE delivery_id = %(delivery_id)s AND state = 'waiting'

-- name: failed
UPDATE ftran.outbox_delivery
   SET state = CASE WHEN tries >= %(max_tries)s THEN 'flagged' ELSE 'waiting' END,
       last_error = %(error)s, tries = least(tries, %(max_tries)s)
 WHERE delivery_id = %(delivery_id)s AND state = 'waiting'
RETURNING state = 'flagged'

-- name: postpone
-- Ordered ones wait behind this one anyway.
UPDATE ftran.outbox_delivery
   SET next_try_at = greatest(next_try_at, now() + interval '1 second' * %(wait)s::float8)
 WHERE channel = %(channel)s AND state = 'waiting' AND (NOT ordered OR delivery_id = %(delivery_id)s)

-- name: hurry
UPDATE ftran.outbox_delivery SET next_try_at = now()
 WHERE state = 'waiting' AND next_try_at > now() AND channel = coalesce(%(channel)s, channel)

-- name: flag
UPDATE ftran.outbox_delivery SET state = 'flagged', last_error = %s WHERE delivery_id = %s AND state = 'waiting'

-- name: send_again
UPDATE ftran.outbox_delivery
   SET state = 'waiting', tries = 0, next_try_at = now(), sent_at = NULL, handled_by = %(actor)s,
       progress = CASE WHEN state <> 'sent' THEN progress END
 WHERE delivery_id = ANY(%(ids)s) OR (%(ids)s::bigint[] IS NULL AND state = 'flagged')
RETURNING delivery_id

-- name: dismiss
UPDATE ftran.outbox_delivery SET state = 'dismissed', handled_by = %(actor)s
 WHERE delivery_id = ANY(%(ids)s) AND state IN ('waiting', 'flagged')
RETURNING delivery_id

-- name: undelivered_on
SELECT delivery_id FROM ftran.outbox_delivery WHERE channel = %s AND state IN ('waiting', 'flagged')

-- name: get
SELECT {columns} FROM ftran.outbox_delivery AS d JOIN ftran.outbox_event AS e USING (event_id)
 WHERE d.delivery_id = %s

-- name: search
SELECT {columns} FROM ftran.outbox_delivery AS d JOIN ftran.outbox_event AS e USING (event_id)
 WHERE d.state = ANY(%(states)s)
 ORDER BY d.delivery_id DESC
 LIMIT %(limit)s

-- name: backlog
SELECT count(*) FILTER (WHERE state = 'waiting'), count(*) FILTER (WHERE state = 'flagged')
  FROM ftran.outbox_delivery WHERE state IN ('waiting', 'flagged')
