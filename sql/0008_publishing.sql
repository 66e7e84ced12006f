-- Publishing to subscribers. See docs/publishing.md.

-- Who wants what, for a worker that has no ftran.toml. URLs and secrets stay out of the database.
CREATE TABLE ftran.subscriber (
    name     text PRIMARY KEY,
    entities text[] NOT NULL
);

-- For a delivery of many posts, progress is the last history row that was taken: change set and row.
ALTER TABLE ftran.outbox_delivery
    ADD begun    boolean NOT NULL DEFAULT false,
    ADD progress bigint[];
CREATE INDEX outbox_delivery_in_line ON ftran.outbox_delivery (channel, recipient, begun DESC, delivery_id)
    WHERE state IN ('waiting', 'flagged');
