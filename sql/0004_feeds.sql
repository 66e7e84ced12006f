-- What the daemon remembers between its runs. docs/daemon.md describes it.

CREATE TABLE ftran.feed_state (
    feed_name     text PRIMARY KEY,
    looked_at     timestamptz,
    next_due      timestamptz,
    waiting_files integer NOT NULL DEFAULT 0,
    fault_code    text,
    fault_message text,
    fault_hint    text,
    judged_until  timestamptz,
    missed_at     timestamptz
);

ALTER TABLE ftran.file_request
    ADD released_by text,
    ADD retries     integer NOT NULL DEFAULT 0,
    ADD retried_at  timestamptz;
CREATE INDEX file_request_by_feed_name ON ftran.file_request (feed_name, accepted_at) WHERE feed_name IS NOT NULL;
