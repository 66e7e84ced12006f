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
