-- Migrated events under business names, and the records whose changes a subscriber has not got.

-- For each attribute, the old columns behind it, with a space between. Null where those are the attributes' names.
ALTER TABLE ftran.history_migrated ADD old_columns text[];

-- Changes that do not reach a subscriber until a person acts, or that a person has given up.
CREATE INDEX outbox_delivery_flagged ON ftran.outbox_delivery (channel, delivery_id) WHERE state = 'flagged';
CREATE VIEW ftran.unpublished_delivery AS
SELECT e.file_id, d.delivery_id, substr(d.channel, strpos(d.channel, ':') + 1) AS subscriber,
       CASE d.state WHEN 'waiting' THEN 'blocked' ELSE d.state END AS state, d.progress, e.facts
  FROM ftran.outbox_event AS e JOIN ftran.outbox_delivery AS d USING (event_id)
 WHERE e.kind = 'changes'
   AND (d.state IN ('flagged', 'dismissed')
        OR d.state = 'waiting' AND EXISTS (SELECT FROM ftran.outbox_delivery WHERE channel = d.channel AND state = 'flagged'));

-- record_no is null for the changes that history ties to no record.
CREATE VIEW ftran.unpublished_record AS
SELECT DISTINCT d.file_id, r.record_no, d.subscriber, d.state
  FROM ftran.unpublished_delivery AS d,
       LATERAL (SELECT change_set_id FROM ftran.history_change_set
                 WHERE transaction_id = (d.facts ->> 'transaction')::xid8
                   AND change_set_id BETWEEN coalesce(d.progress[1], (d.facts ->> 'first')::bigint)
                                         AND (d.facts ->> 'last')::bigint
                   AND section_ids && ARRAY(
                       SELECT section_id FROM ftran.history_section
                        WHERE coalesce(entity = ANY((SELECT entities FROM ftran.subscriber WHERE name = d.subscriber)::text[]), true))
                OFFSET 0) AS c,
       LATERAL (SELECT record_no FROM ftran.history_row
                 WHERE change_set_id = c.change_set_id
                   AND (d.progress IS NULL OR ARRAY[change_set_id, row_no] > d.progress) OFFSET 0) AS r;
