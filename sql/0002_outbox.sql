-- The outbox and its subscribers. docs/alerts.md describes them.

CREATE TABLE ftran.outbox_event (
    event_id   uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    key        text NOT NULL UNIQUE,
    kind       text NOT NULL,
    subject    text NOT NULL,
    -- Not jsonb, which refuses the escape of NUL and reorders keys.
    facts      json NOT NULL,
    file_id    bigint REFERENCES ftran.file_request DEFERRABLE INITIALLY DEFERRED,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX outbox_event_of_file ON ftran.outbox_event (file_id) WHERE file_id IS NOT NULL;
CREATE INDEX outbox_event_by_age ON ftran.outbox_event (created_at);

-- A state for each recipient: a cursor over the events would skip one that commits late.
CREATE TABLE ftran.outbox_delivery (
    delivery_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id    uuid NOT NULL REFERENCES ftran.outbox_event ON DELETE CASCADE,
    channel     text NOT NULL,
    recipient   text NOT NULL,
    ordered     boolean NOT NULL,
    state       text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'sent', 'flagged', 'dismissed')),
    tries       integer NOT NULL DEFAULT 0,
    next_try_at timestamptz NOT NULL DEFAULT now(),
    last_error  text,
    sent_at     timestamptz,
    handled_by  text,
    -- For a delivery of many posts, progress is the last history row that was taken: change set and row.
    begun       boolean NOT NULL DEFAULT false,
    progress    bigint[],
    UNIQUE (event_id, channel, recipient),
    CHECK ((state = 'sent') = (sent_at IS NOT NULL))
);
CREATE INDEX outbox_delivery_undelivered ON ftran.outbox_delivery (channel, delivery_id)
    WHERE state IN ('waiting', 'flagged');
CREATE INDEX outbox_delivery_in_line ON ftran.outbox_delivery (channel, recipient, begun DESC, delivery_id)
    WHERE state IN ('waiting', 'flagged');

-- A fault that has not yet passed. However many batches meet it, it is one event.
CREATE TABLE ftran.lasting_fault (
    scope text NOT NULL,
    code  text NOT NULL,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (scope, code)
);

-- Who wants what, for a worker that has no ftran.toml. URLs and secrets stay out of the database.
CREATE TABLE ftran.subscriber (
    name     text PRIMARY KEY,
    entities text[] NOT NULL
);
